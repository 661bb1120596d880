"""The packet parser on intact, fragmented and corrupt streams of each firmware generation."""

import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from support.tsf85_bytes import encode_early_sample, encode_legacy_sample, encode_sample, make_counts, parse_stream
from taxel_devices.tactile.tsf85.protocol import PacketParser

for_each_firmware = pytest.mark.parametrize("encode", [encode_sample, encode_early_sample, encode_legacy_sample])


def find_incorrect_frames(frames):
    """Return the frames whose counts differ from those sent in the millisecond of their stamp."""
    return [frame for frame in frames if (frame.counts != make_counts(frame.stamp_ns // 10**6).ravel()).any()]


@for_each_firmware
@given(start=st.integers(0, 179), chunk_size=st.integers(1, 400))
def test_any_start_offset_and_chunk_size_yields_every_second_sample(encode, start, chunk_size):
    frames, _ = parse_stream(b"".join(map(encode, range(1, 24)))[start:], chunk_size)
    assert len(frames) >= 10
    assert not find_incorrect_frames(frames)
    assert set(np.diff([frame.stamp_ns for frame in frames])) == {2_000_000}


@for_each_firmware
@pytest.mark.parametrize("lost_byte_count", [1, 2, 3, 7, 64])
def test_byte_loss_at_any_offset_yields_no_incorrect_frame(encode, lost_byte_count):
    stream = b"".join(map(encode, range(1, 10)))
    sample_size = len(encode(1))
    for offset in range(sample_size, 4 * sample_size):
        frames, _ = parse_stream(stream[:offset] + stream[offset + lost_byte_count :])
        assert not find_incorrect_frames(frames), offset
        assert len(frames) >= 3


@for_each_firmware
def test_random_byte_loss_keeps_frames_correct_and_rate_nominal(encode):
    stream = np.frombuffer(b"".join(map(encode, range(1, 20_001))), np.uint8)
    is_delivered = np.random.default_rng(0).random(len(stream)) > 1e-4
    frames, _ = parse_stream(stream[is_delivered].tobytes())
    assert not find_incorrect_frames(frames)
    assert len(frames) > 9980


@given(st.binary(max_size=300))
def test_parser_resynchronizes_after_garbage(garbage):
    frames, _ = parse_stream(encode_sample(1) + garbage + b"".join(map(encode_sample, range(3, 12))))
    assert not find_incorrect_frames(frames)
    assert len(frames) >= 4


@for_each_firmware
@given(offset=st.integers(0, 179), lost_byte_count=st.integers(0, 160), inserted=st.binary(max_size=8))
# These three corrupt a time record, which no following tag validates.
@example(offset=172, lost_byte_count=66, inserted=b"")
@example(offset=85, lost_byte_count=0, inserted=b"\x7f" * 8)
@example(offset=167, lost_byte_count=1, inserted=b"\x80")
def test_single_error_burst_causes_no_fault_and_shifts_no_later_stamp(encode, offset, lost_byte_count, inserted):
    stream = b"".join(map(encode, range(1, 16)))
    position = 3 * len(encode(1)) + offset
    frames, builder = parse_stream(stream[:position] + inserted + stream[position + lost_byte_count :])
    assert builder.find_fault() is None
    assert frames[-1].stamp_ns // 10**6 in (13, 14, 15)
    assert not find_incorrect_frames(frames[-3:])


def test_responses_between_data_packets_are_parsed_separately():
    serial_numbers = bytes(range(48))
    version_packet = b"\x9a\x00\xe3\x062.2.0\0"
    serial_number_packet = b"\x9a\x00\xe4\x30" + serial_numbers
    stream = encode_sample(1) + version_packet + encode_sample(2) + serial_number_packet + encode_sample(3)
    parser = PacketParser()
    assert len(parser.feed(stream)) == 6
    assert parser.firmware == "2.2.0"
    assert parser.serial_numbers == (serial_numbers[16:32].hex(), serial_numbers[32:].hex())
    assert parser.skipped_bytes == 0


@pytest.mark.parametrize("lost_byte_count", range(1, 5))
def test_truncated_time_is_rejected_before_any_check_byte(lost_byte_count):
    for check_byte in range(256):
        next_sample = bytearray(encode_sample(3))
        next_sample[1] = check_byte
        stream = encode_early_sample(1) + encode_sample(2)[:-lost_byte_count] + next_sample + encode_sample(4)
        times_us = [sample.hub_us for sample in PacketParser().feed(stream)]
        assert times_us == [1000, 1037, 2000, 3000, 3037, 4000], check_byte


def test_packet_with_zero_check_byte_is_returned_before_the_next_header():
    parser = PacketParser()
    assert {len(parser.feed(encode_sample(index))) for index in range(1, 200)} == {2}


def test_legacy_16_bit_time_is_unwrapped():
    samples = PacketParser().feed(b"".join(map(encode_legacy_sample, range(65530, 65541))))
    assert [sample.hub_us for sample in samples[::2]] == [1000 * time_ms for time_ms in range(65530, 65540)]
