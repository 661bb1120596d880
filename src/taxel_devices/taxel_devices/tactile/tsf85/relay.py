"""Frames from Robotiq's ROS driver. Its `StaticData` message has both pads' raw counts, no stamp and no fixed rate."""

import numpy as np

from taxel_core.calibration import Orientation
from taxel_core.errors import DeviceError
from taxel_core.faults import Fault, FaultCode
from taxel_core.layout import PADS, TSF85
from taxel_core.timing import MAX_AGE_S, to_ns
from taxel_devices.tactile.interface import TactileFrame
from taxel_devices.tactile.tsf85.frames import FrameBuilder
from taxel_devices.tactile.tsf85.protocol import FingerSample

STATIC_DATA_TOPIC = "TactileSensor/StaticData"
_CDR_HEADER_BYTES = 4
_PAYLOAD_BYTES = len(PADS) * TSF85.taxel_count * np.dtype(np.uint16).itemsize


def decode_static_data(serialized: bytes) -> np.ndarray:
    """Decode a CDR-serialized `StaticData` message, which consists of two fixed-size uint16 arrays.

    Returns:
        Counts, shape (2 fingers, taxels).

    Raises:
        DeviceError: If the size of the message does not match two TSF-85 pads.
    """
    payload_size = len(serialized) - _CDR_HEADER_BYTES
    if payload_size != _PAYLOAD_BYTES:
        raise DeviceError(f"StaticData must have {_PAYLOAD_BYTES} bytes for two TSF-85 pads, got {payload_size}")
    is_little_endian = serialized[1] != 0
    counts = np.frombuffer(serialized, "<u2" if is_little_endian else ">u2", offset=_CDR_HEADER_BYTES)
    return counts.reshape(len(PADS), -1)


class StaticDataRelay:
    """Stamps `StaticData` messages on arrival, and decimates them to 500 Hz.

    Robotiq's driver repeats the last reading of a disconnected finger, which is reported here as a frozen pad.
    """

    def __init__(self, orientation: Orientation) -> None:
        self.frame_builder = FrameBuilder(orientation, shared_clock=True)
        self._last_message_ns = 0

    def push(self, now_ns: int, serialized: bytes) -> list[TactileFrame]:
        """Process a message that arrived at `now_ns`, and return its frame unless decimation drops it."""
        finger_counts = decode_static_data(serialized).astype(">u2")
        self._last_message_ns = now_ns
        samples = [
            FingerSample(finger, now_ns // 1000, counts.tobytes(), dynamic=b"", accelerometer=b"", gyroscope=b"")
            for finger, counts in enumerate(finger_counts)
        ]
        return self.frame_builder.push(samples, now_ns)

    def find_fault(self, now_ns: int) -> Fault | None:
        """Return the fault that makes the data invalid, or None."""
        if now_ns - self._last_message_ns > to_ns(MAX_AGE_S):
            return Fault(FaultCode.LINK_FAILURE, f"Robotiq's driver is not publishing on {STATIC_DATA_TOPIC}")
        return self.frame_builder.find_fault()
