"""The frame parser on synthetic streams with false markers and lost bytes."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from support.flexitac_bytes import MARKER, assert_only_frames_near_corruption_lost, encode_frames, make_frames
from taxel_devices.tactile.flexitac.protocol import FrameParser

deterministic = settings(max_examples=150, derandomize=True, deadline=None, database=None)
SEEDS = st.integers(0, 2**32 - 1)
ROW_COUNTS = st.sampled_from([12, 16])
TAXEL_INDICES = st.integers(0, 382)
PATTERNS = st.sampled_from(["pad", "flat", "random"])
GARBAGE_CHUNKS = st.sampled_from([b"\xaa", b"\x55", MARKER, bytes(127), bytes(384), b"20 21 \r\n"])


def parse_in_random_chunks(encoded_frames, rng, parser=None):
    """Feed the frames and a final marker to the parser in reads of random size. Return the taxels of each frame."""
    parser = parser or FrameParser()
    stream = b"".join(encoded_frames) + MARKER
    frames = []
    while stream:
        chunk_size = rng.integers(1, 700)
        frames += [frame.taxels for frame in parser.feed(stream[:chunk_size])]
        stream = stream[chunk_size:]
    return frames


@deterministic
@given(SEEDS, ROW_COUNTS, st.lists(TAXEL_INDICES, max_size=4), PATTERNS)
def test_intact_stream_yields_every_frame_after_synchronization(seed, rows, marker_indices, pattern):
    rng = np.random.default_rng(seed)
    parser = FrameParser()
    frames = make_frames(rng, rows, marker_indices, pattern)
    encoded = encode_frames(frames)
    encoded[0] = encoded[0][rng.integers(1, 300) :]
    assert parse_in_random_chunks(encoded, rng, parser) == frames[4:]
    assert parser.layout.rows == rows
    assert parser.lost_frame_count == 0


@deterministic
@given(SEEDS, ROW_COUNTS, st.lists(TAXEL_INDICES, min_size=1, max_size=3), PATTERNS)
def test_byte_loss_with_false_marker_drops_only_adjacent_frames(seed, rows, marker_indices, pattern):
    rng = np.random.default_rng(seed)
    frames = make_frames(rng, rows, marker_indices, pattern)
    encoded = encode_frames(frames)
    corrupt_indices = rng.choice(range(8, 55, 3), 8, replace=False)
    false_marker_offset = marker_indices[0] + len(MARKER)
    boundary_offsets = [0, 1, false_marker_offset, false_marker_offset + 1, 32 * rows + 1]
    for index in corrupt_indices:
        offset = rng.choice([*boundary_offsets, *rng.integers(32 * rows, size=5)])
        encoded[index] = encoded[index][:offset] + encoded[index][offset + 1 :]
    assert_only_frames_near_corruption_lost(frames, parse_in_random_chunks(encoded, rng), corrupt_indices)


@deterministic
@given(SEEDS, ROW_COUNTS, TAXEL_INDICES, st.sampled_from(["aligning loss", "random loss", "insertion"]))
def test_error_burst_yields_no_shifted_frame(seed, rows, marker_index, burst_type):
    """An aligning loss moves the false marker exactly to the expected position of the true one."""
    rng = np.random.default_rng(seed)
    frames = make_frames(rng, rows, [marker_index])
    encoded = encode_frames(frames)
    index = rng.integers(11, 49)
    burst_size = marker_index + len(MARKER) if burst_type == "aligning loss" else rng.integers(1, 32 * rows)
    offset = rng.integers(2, 32 * rows + 3 - burst_size)
    frame = encoded[index]
    if burst_type == "insertion":
        encoded[index] = frame[:offset] + rng.bytes(burst_size) + frame[offset:]
    else:
        encoded[index] = frame[:offset] + frame[offset + burst_size :]
    assert_only_frames_near_corruption_lost(frames, parse_in_random_chunks(encoded, rng), [index])


@pytest.mark.parametrize("rows", [12, 16])
@pytest.mark.parametrize("marker_indices", [[0], [126], [191], [382], range(5, 384, 32)])
def test_stream_starting_at_false_marker_is_withheld_until_unambiguous(rows, marker_indices):
    rng = np.random.default_rng(0)
    parser = FrameParser()
    frames = make_frames(rng, rows, marker_indices, pressed_frames=range(30))
    stream = b"".join(encode_frames(frames))[marker_indices[0] + len(MARKER) :]
    assert parse_in_random_chunks([stream[:10_000]], rng, parser) == []
    assert parser.is_ambiguous
    assert parse_in_random_chunks([stream], rng) == frames[30:]


def test_read_boundaries_resolve_false_marker():
    frames = make_frames(np.random.default_rng(0), 12, [100], pressed_frames=range(60))
    parser = FrameParser()
    assert [frame.taxels for data in encode_frames(frames) for frame in parser.feed(data)] == frames[3:-1]


@pytest.mark.parametrize("rows_after_restart", [12, 16])
def test_parser_resynchronizes_after_restart_with_false_marker(rows_after_restart):
    rng = np.random.default_rng(0)
    parser = FrameParser()
    frames = make_frames(rng, 12, [200])
    parse_in_random_chunks(encode_frames(frames[:20]), rng, parser)
    parser.mark_discontinuity()
    later_frames = frames[20:] if rows_after_restart == 12 else make_frames(rng, 16, [384], pressed_frames=range(2))
    parsed_frames = parse_in_random_chunks(encode_frames(later_frames), rng, parser)
    assert_only_frames_near_corruption_lost(later_frames, parsed_frames, [])
    assert parser.layout.rows == rows_after_restart


@deterministic
@given(st.lists(GARBAGE_CHUNKS, max_size=60))
def test_parser_synchronizes_after_garbage(garbage):
    rng = np.random.default_rng(0)
    frames = make_frames(rng, 16, [], frame_count=12)
    assert parse_in_random_chunks([*garbage, *encode_frames(frames)], rng)[-8:] == frames[-8:]


def test_random_bytes_yield_no_frame():
    rng = np.random.default_rng(0)
    assert parse_in_random_chunks([rng.bytes(2_000_000)], rng) == []
