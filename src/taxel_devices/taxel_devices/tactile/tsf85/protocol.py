"""The byte stream of the TSF-85 hub.

A packet is the sync byte `9A`, a check byte, a command, a payload length, and a payload of tagged big-endian records.
A tag is the record type, with the finger in bit 2. The check byte is 0 from firmware 1.1.5 on, and arbitrary before. It
is no checksum, so a packet is accepted only if its records fill the payload exactly. A flipped bit inside a record
cannot be detected.

From firmware 1.1.0 on, one packet holds one complete sample of one finger. Legacy firmware distributes the records of
both fingers over several short packets.
"""

import re
from enum import IntEnum
from typing import NamedTuple

LEGACY_FIRMWARE = "1.0.6"
ARBITRARY_CHECK_BYTE_FIRMWARES = ("1.1.3", LEGACY_FIRMWARE)
FIRMWARES = ("2.2.0", "1.1.8", *ARBITRARY_CHECK_BYTE_FIRMWARES)  # Newest first.
SYNC_BYTE = 0x9A
FINGER_TAG_SHIFT = 2
COUNTS_PER_G = 16384.0
COUNTS_PER_DEG_PER_S = 131.072
SERIAL_NUMBER_BYTES = 16
PACKET_RATE_HZ = 1000  # Per finger.
LEGACY_TIME_MODULUS_MS = 0x10000
HEADER_BYTES = 4
_SAMPLE_PAYLOAD_BYTES = 86
SAMPLE_PACKET_BYTES = HEADER_BYTES + _SAMPLE_PAYLOAD_BYTES


class HubCommand(IntEnum):
    """The command byte of a packet."""

    STREAM = 0x58
    DATA = 0x61
    VERSION = 0xE3
    SERIAL_NUMBERS = 0xE4


class RecordType(IntEnum):
    """The tag of a record of finger 0."""

    TAXELS = 0x10
    DYNAMIC = 0x20
    ACCELEROMETER = 0x30
    GYROSCOPE = 0x40
    MAGNETOMETER = 0x50
    TEMPERATURE = 0x60
    TIME = 0x70


_FINGER_BIT = 1 << FINGER_TAG_SHIFT
_SAMPLE_HEADER = bytes([SYNC_BYTE, 0, HubCommand.DATA, _SAMPLE_PAYLOAD_BYTES])
_SAMPLE_HEADER_PREFIXES = tuple(_SAMPLE_HEADER[:length] for length in range(1, HEADER_BYTES + 1))
# The records of finger 0 or finger 1: taxels, dynamic, accelerometer, gyroscope, temperature, and the time in µs.
_SAMPLE_PACKET_PATTERN = re.compile(
    rb"\x9a.\x61\x56(?:\x10.{56}\x20..\x30.{6}\x40.{6}\x60..\x70|\x14.{56}\x24..\x34.{6}\x44.{6}\x64..\x74).{8}",
    re.DOTALL,
)
# Positions in a sample packet.
_TAXEL_BYTES = slice(5, 61)
_DYNAMIC_BYTES = slice(62, 64)
_ACCELEROMETER_BYTES = slice(65, 71)
_GYROSCOPE_BYTES = slice(72, 78)
_TIME_BYTES = slice(82, 90)

_LEGACY_MAX_PAYLOAD_BYTES = 60
_LEGACY_MAX_TIME_STEP_MS = 1000
_LEGACY_RECORD_BYTES: dict[int, int] = {
    RecordType.TAXELS: 56,
    RecordType.DYNAMIC: 2,
    RecordType.ACCELEROMETER: 6,
    RecordType.GYROSCOPE: 6,
    RecordType.MAGNETOMETER: 6,
    RecordType.TEMPERATURE: 2,
    RecordType.TIME: 2,
}
_SAMPLE_CHANNELS = (RecordType.TAXELS, RecordType.DYNAMIC, RecordType.ACCELEROMETER, RecordType.GYROSCOPE)
_SERIAL_NUMBERS_PAYLOAD_BYTES = 3 * SERIAL_NUMBER_BYTES  # The hub, finger 0 and finger 1.
_MAX_PAYLOAD_BYTES: dict[int, int] = {
    HubCommand.DATA: _LEGACY_MAX_PAYLOAD_BYTES,
    HubCommand.STREAM: _LEGACY_MAX_PAYLOAD_BYTES,
    HubCommand.VERSION: 16,
    HubCommand.SERIAL_NUMBERS: _SERIAL_NUMBERS_PAYLOAD_BYTES,
}


def encode_packet(command: HubCommand, payload: bytes = b"", check_byte: int = 0) -> bytes:
    """Prepend the packet header to `payload`. A hub ignores a command whose `check_byte` is not 0."""
    return bytes([SYNC_BYTE, check_byte, command, len(payload)]) + payload


START_STREAM = encode_packet(HubCommand.STREAM, b"\x01")
STOP_STREAM = encode_packet(HubCommand.STREAM, b"\x00")


class FingerSample(NamedTuple):
    """One sample of one finger. The channels remain big-endian bytes, because half of the samples are never decoded."""

    finger: int
    hub_us: int
    taxels: bytes  # 28 x uint16
    dynamic: bytes  # int16
    accelerometer: bytes  # 3 x int16
    gyroscope: bytes  # 3 x int16


class PacketParser:
    """Extracts the intact samples from a stream that may start at any byte and arrive in chunks of any size.

    The methods that validate a packet return True if it is valid, False if it is not, and None if more bytes are needed
    to decide.

    Attributes:
        firmware: The version that the hub reported, or an empty string.
        serial_numbers: The serial numbers of fingers 0 and 1, once the hub has reported them.
        skipped_bytes: The number of bytes that belonged to no valid packet.
    """

    def __init__(self) -> None:
        self.firmware = ""
        self.serial_numbers: tuple[str, ...] = ()
        self.skipped_bytes = 0
        self._buffer = b""
        self._legacy_records: dict[int, bytes] = {}  # By tag, for the sample that is being assembled.
        self._legacy_time_ms: int | None = None
        self._has_sample_packets = False
        self._has_arbitrary_check_bytes = False

    def feed(self, data: bytes) -> list[FingerSample]:
        """Append `data` to the stream, and return the samples that it completes."""
        buffer = self._buffer + data
        offset = 0
        samples: list[FingerSample] = []
        while len(buffer) - offset >= HEADER_BYTES:
            if _SAMPLE_PACKET_PATTERN.match(buffer, offset):
                end = offset + SAMPLE_PACKET_BYTES
                if buffer[offset + 1]:
                    self._has_arbitrary_check_bytes = True
                is_valid = self._check_packet_end(buffer, end)
                if is_valid:
                    packet = buffer[offset:end]
                    # Positional arguments, because this runs 2000 times per second.
                    sample = FingerSample(
                        packet[HEADER_BYTES] >> FINGER_TAG_SHIFT & 1,
                        int.from_bytes(packet[_TIME_BYTES]),
                        packet[_TAXEL_BYTES],
                        packet[_DYNAMIC_BYTES],
                        packet[_ACCELEROMETER_BYTES],
                        packet[_GYROSCOPE_BYTES],
                    )
                    samples.append(sample)
                    self._has_sample_packets = True
                    offset = end
                    continue
            else:
                is_valid = self._parse_other_packet(buffer, offset, samples)
                if is_valid:
                    offset += HEADER_BYTES + buffer[offset + 3]
                    continue
            if is_valid is None:
                break
            offset = self._skip_to_sync(buffer, offset)
        self._buffer = buffer[offset:]
        return samples

    def _check_packet_end(self, buffer: bytes, end: int) -> bool | None:
        """Check that the packet that ends at `end` has all of its last bytes.

        A packet that lost them ends with a prefix of the next header. If the check byte is always 0, that prefix is
        known, and the next header is awaited only after it, which normally adds no latency. Otherwise it is always
        awaited, which takes at most 1 ms.
        """
        if end > len(buffer):
            return None
        if self._has_arbitrary_check_bytes or buffer.endswith(_SAMPLE_HEADER_PREFIXES, 0, end):
            return _check_header(buffer[end : end + HEADER_BYTES])
        return True

    def _skip_to_sync(self, buffer: bytes, offset: int) -> int:
        """Discard the invalid packet at `offset`, and return the offset of the next possible header."""
        next_offset = buffer.find(SYNC_BYTE, offset + 1)
        if next_offset < 0:
            next_offset = len(buffer)
        self.skipped_bytes += next_offset - offset
        self._legacy_records.clear()
        return next_offset

    def _parse_other_packet(self, buffer: bytes, offset: int, samples: list[FingerSample]) -> bool | None:
        """Parse a response or a legacy data packet at `offset`. Completed samples are appended to `samples`."""
        command = buffer[offset + 2]
        payload_size = buffer[offset + 3]
        end = offset + HEADER_BYTES + payload_size
        if buffer[offset] != SYNC_BYTE:
            return False
        if command == HubCommand.DATA and payload_size == _SAMPLE_PAYLOAD_BYTES:  # It is incomplete or corrupt.
            return None if end > len(buffer) else False
        if not 0 < payload_size <= _MAX_PAYLOAD_BYTES.get(command, 0):
            return False
        is_complete = self._check_packet_end(buffer, end)
        if not is_complete:
            return is_complete
        payload = buffer[offset + HEADER_BYTES : end]
        if command == HubCommand.VERSION:
            return self._parse_version(payload)
        if command == HubCommand.SERIAL_NUMBERS:
            return self._parse_serial_numbers(payload)
        if self._has_sample_packets:
            return False
        return self._parse_legacy_payload(payload, buffer[end : end + HEADER_BYTES], samples)

    def _parse_version(self, payload: bytes) -> bool:
        version = re.fullmatch(rb"(\d+(?:\.\d+)+)\0*", payload)
        if version is None:
            return False
        self.firmware = version[1].decode()
        return True

    def _parse_serial_numbers(self, payload: bytes) -> bool:
        if len(payload) != _SERIAL_NUMBERS_PAYLOAD_BYTES:
            return False
        self.serial_numbers = (
            payload[SERIAL_NUMBER_BYTES:-SERIAL_NUMBER_BYTES].hex(),
            payload[-SERIAL_NUMBER_BYTES:].hex(),
        )
        return True

    def _parse_legacy_payload(self, payload: bytes, next_bytes: bytes, samples: list[FingerSample]) -> bool | None:
        """Collect the records of a legacy packet. The packet with the dynamic record completes a sample."""
        records = _split_legacy_records(payload)
        if records is None:
            return False
        # Nothing inside a short packet confirms the length of its last record, so the next header must follow.
        is_header_next = _check_header(next_bytes)
        if not is_header_next:
            return is_header_next
        self._legacy_records |= records
        if RecordType.DYNAMIC in records or RecordType.DYNAMIC | _FINGER_BIT in records:
            samples.extend(self._build_legacy_samples(self._legacy_records))
            self._legacy_records = {}
        return True

    def _build_legacy_samples(self, records: dict[int, bytes]) -> list[FingerSample]:
        """Build a sample for each finger that has a taxel record. Other missing channels are filled with zeros."""
        time_record = records.get(RecordType.TIME) or records.get(RecordType.TIME | _FINGER_BIT)
        if time_record is None:
            return []
        time_ms = self._unwrap_legacy_time(int.from_bytes(time_record))
        samples = []
        for finger in (0, 1):
            finger_bits = finger << FINGER_TAG_SHIFT
            if RecordType.TAXELS | finger_bits in records:
                channels = (
                    records.get(record_type | finger_bits, bytes(_LEGACY_RECORD_BYTES[record_type]))
                    for record_type in _SAMPLE_CHANNELS
                )
                samples.append(FingerSample(finger, 1000 * time_ms, *channels))
        return samples

    def _unwrap_legacy_time(self, wrapped_ms: int) -> int:
        """Unwrap a 16-bit time to the value that is nearest to the previous time, earlier or later."""
        previous_ms = wrapped_ms if self._legacy_time_ms is None else self._legacy_time_ms
        half_range_ms = LEGACY_TIME_MODULUS_MS // 2
        step_ms = (wrapped_ms - previous_ms + half_range_ms) % LEGACY_TIME_MODULUS_MS - half_range_ms
        # The stored step is clamped, so that one corrupt time does not shift later ones.
        self._legacy_time_ms = previous_ms + min(max(step_ms, -_LEGACY_MAX_TIME_STEP_MS), _LEGACY_MAX_TIME_STEP_MS)
        return previous_ms + step_ms


def _split_legacy_records(payload: bytes) -> dict[int, bytes] | None:
    """Return the records of a legacy payload by tag, or None if one is unknown, truncated or duplicated."""
    records = {}
    offset = 0
    while offset < len(payload):
        tag = payload[offset]
        size = _LEGACY_RECORD_BYTES.get(tag & ~_FINGER_BIT)
        if size is None or offset + 1 + size > len(payload) or tag in records:
            return None
        records[tag] = payload[offset + 1 : offset + 1 + size]
        offset += 1 + size
    return records


def _check_header(header: bytes) -> bool | None:
    """Return whether `header` has the sync byte and a known command, or None if it is incomplete."""
    if len(header) < HEADER_BYTES:
        return None
    return header[0] == SYNC_BYTE and header[2] in _MAX_PAYLOAD_BYTES
