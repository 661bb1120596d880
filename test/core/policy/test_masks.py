"""Parsing and encoding of tactile masks."""

import pytest

from taxel_core.errors import InvalidArgumentError
from taxel_core.policy.masks import MASKS, parse_mask, to_mask_bits


@pytest.mark.parametrize(("text", "mask"), [("fg", "GF"), (" cFg ", "GFC"), ("None", "none"), ("C", "C")])
def test_parse_mask_accepts_any_order_and_case(text, mask):
    assert parse_mask(text) == mask


@pytest.mark.parametrize("text", ["", "GX", "off", "G F"])
def test_invalid_mask_message_lists_the_letters(text):
    with pytest.raises(InvalidArgumentError, match="G, F and C"):
        parse_mask(text)


def test_masks_cover_all_eight_subsets():
    assert len({tuple(to_mask_bits(mask)) for mask in MASKS}) == 8
    assert to_mask_bits("none") == [0, 0, 0]
    assert to_mask_bits("GC") == [1, 0, 1]
