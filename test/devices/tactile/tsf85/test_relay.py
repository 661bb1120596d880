"""The relay of the `StaticData` messages of Robotiq's driver."""

from types import SimpleNamespace

import numpy as np
import pytest

from taxel_core.calibration import Orientation
from taxel_core.faults import FaultCode
from taxel_core.timing import to_ns
from taxel_devices.tactile.tsf85.relay import StaticDataRelay

CDR_HEADER = b"\0\1\0\0"


@pytest.fixture(scope="module")
def stream():
    """A relay after 2 s of messages at 2 kHz. Finger 0 refreshes at 60 Hz, and finger 1, the left pad, is frozen."""
    relay = StaticDataRelay(Orientation(left_finger=1))
    rng = np.random.default_rng(0)
    frames = []
    for index in range(4000):
        if index % 33 == 0:
            finger_counts = np.stack([rng.integers(0, 60000, 28), np.arange(28)]).astype("<u2")
        now_ns = 10**18 + 500_000 * index
        frames += relay.push(now_ns, CDR_HEADER + finger_counts.tobytes())
    return SimpleNamespace(relay=relay, frames=frames, last_finger_counts=finger_counts, end_ns=now_ns)


def test_messages_are_decimated_to_500_hz(stream):
    assert len(stream.frames) in (1000, 1001)


def test_orientation_is_applied(stream):
    assert stream.frames[-1].counts.tolist() == stream.last_finger_counts[::-1].ravel().tolist()


def test_frozen_finger_is_pad_failure(stream):
    fault = stream.relay.find_fault(stream.end_ns)
    assert fault.code is FaultCode.PAD_FAILURE
    assert "left" in fault.message
    assert "finger 1" in fault.message


def test_message_timeout_is_link_failure(stream):
    assert stream.relay.find_fault(stream.end_ns + to_ns(0.2)).code is FaultCode.LINK_FAILURE
