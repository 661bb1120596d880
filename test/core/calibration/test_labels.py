"""Encoding and decoding of contact labels."""

import math
import re

import pytest

from taxel_core.calibration.labels import Label, decode_active_labels, encode_undo
from taxel_core.calibration.plateaus import Plateau
from taxel_core.contacts import Contact
from taxel_core.errors import FileFormatError


def create_label(label_id, u_mm, v_mm=0):
    return Label(label_id, Contact("left", "disk", u_mm, v_mm, width_mm=4), Plateau(1, 2), force_n=4.9)


def test_labels_are_sorted_by_id():
    first = create_label(1, u_mm=0)
    second = create_label(2, u_mm=1)
    assert decode_active_labels([second.to_json(), first.to_json()]) == [first, second]


def test_later_messages_replace_and_withdraw_labels():
    replacement = create_label(1, u_mm=2)
    labels = [create_label(1, u_mm=0), create_label(2, u_mm=1), replacement]
    messages = [*(label.to_json() for label in labels), encode_undo(2), encode_undo(9)]
    assert decode_active_labels(messages) == [replacement]


def test_unknown_position_round_trips():
    [label] = decode_active_labels([create_label(1, u_mm=math.nan, v_mm=math.nan).to_json()])
    assert not label.contact.has_position


@pytest.mark.parametrize("message", ["", "7", "[]", '{"id": 1}', '{"undo": null}', '{"undo": Infinity}'])
def test_invalid_label_is_rejected(message):
    with pytest.raises(FileFormatError, match=re.escape(repr(message))):
        decode_active_labels([message])
