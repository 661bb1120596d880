"""The byte stream of a FlexiTac board: the marker `AA 55`, then one byte per taxel in row-major order.

The stream has no length field, checksum, counter or escaping. A *block* is the bytes from one marker to another marker
exactly one frame length later. Two adjacent taxels can also read `AA 55`, and while a press holds this *false marker*
in the data, the stream divides into blocks in two ways. A misaligned block always contains the true marker, so a block
without an inner marker is a frame. Any other block is classified by whether it matches the last frame better as it is,
or shifted.
"""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from taxel_core.layout import FLEXITAC, PadLayout
from taxel_core.sensors import FLEXITAC_SENSOR, Grid

BAUD = 2_000_000
MARKER = b"\xaa\x55"
_LAYOUT_BY_FRAME_LENGTH = {len(MARKER) + layout.taxel_count: layout for layout in FLEXITAC_SENSOR.layouts}
_MAX_FRAME_LENGTH = max(_LAYOUT_BY_FRAME_LENGTH)
_MIN_SYNC_BLOCKS = 4  # Consecutive blocks that confirm a frame length.
_SHORT_LOSS_BYTES = 8  # Most losses are no longer than this.
_CANDIDATE_LOSS_RATIO = 3  # An alignment is rejected if it implies this many times more lost bytes than another.
_MAX_DIFFERENCE_COUNTS = 60  # Differences are clipped, so that a new press does not outweigh the rest of the pad.
# Residual a is significantly smaller than b if RATIO a + OFFSET + BYTES x (mean residual per byte) < b.
_SIGNIFICANCE_RATIO = 1.5
_SIGNIFICANCE_OFFSET = 1500
_SIGNIFICANCE_BYTES = 40


def get_nominal_rate_hz(grid: Grid) -> int:
    """Return the frame rate of a board. Its taxel rate is fixed, which gives 100 Hz for 12 rows and 75 Hz for 16."""
    return FLEXITAC_SENSOR.rate_hz * FLEXITAC.rows // grid.layout.rows


class ParsedFrame(NamedTuple):
    """One frame of one board."""

    taxels: bytes
    trailing_byte_count: int  # Bytes that had already arrived after the marker that ends the frame.


class _BlockSequence(NamedTuple):
    """Consecutive blocks of one length, none of which was accepted as a frame.

    Attributes:
        block_count: The number of blocks.
        burst_count: How many of the last blocks ended at a read boundary while none of their inner markers did.
        inner_markers: The offsets of the inner markers in each of the last three blocks.
    """

    block_count: int = 0
    burst_count: int = 0
    inner_markers: tuple[frozenset[int], ...] = ()

    @property
    def candidate_markers(self) -> frozenset[int]:
        """The inner markers of the last block that may be the true marker, which would recur in every block."""
        if self.block_count > 2:
            return self.inner_markers[-1] & (self.inner_markers[0] | self.inner_markers[1])
        return self.inner_markers[-1]


class FrameParser:
    """Returns each frame as soon as the next marker has confirmed its length.

    A *position* is a byte index in the whole stream, and an *offset* is an index in a block or in the buffer.

    Attributes:
        layout: The layout of the last frame, or None before the first.
        frame_count: The number of accepted frames.
        lost_frame_count: The number of frames that were skipped between accepted ones.
        is_ambiguous: Whether blocks are being withheld because the true marker cannot be distinguished.
    """

    def __init__(self) -> None:
        self.layout: PadLayout | None = None
        self.frame_count = 0
        self.lost_frame_count = 0
        self.is_ambiguous = False
        self._buffer = b""
        self._buffer_position = 0
        self._last_frame = b""  # Including its leading marker.
        self._last_inner_markers: frozenset[int] = frozenset()
        # The last frame without an inner marker. The pad returns to this reading when the press ends.
        self._last_unambiguous_frame = b""
        # The position of the marker after the last frame. None if the stream does not continue from there.
        self._last_frame_end: int | None = None
        self._sequences: dict[tuple[int, int], _BlockSequence] = {}  # By end position and block length.
        self._read_boundaries: list[int] = []

    def feed(self, data: bytes) -> list[ParsedFrame]:
        """Append the bytes of one read to the stream, and return the frames that they complete."""
        offset = max(len(self._buffer) - 1, 0)  # A marker may span two reads.
        frames = []
        self._buffer += data
        self._read_boundaries.append(self._buffer_position + len(self._buffer))
        while (offset := self._buffer.find(MARKER, offset)) >= 0:
            position = self._buffer_position + offset
            offset += len(MARKER)
            if any(self._try_accept_block(position, length) for length in _LAYOUT_BY_FRAME_LENGTH):
                frames.append(ParsedFrame(self._last_frame[len(MARKER) :], len(self._buffer) - offset))
        excess_bytes = len(self._buffer) - 2 * _MAX_FRAME_LENGTH
        if excess_bytes > _MAX_FRAME_LENGTH:
            self._discard_bytes(excess_bytes)
        return frames

    def mark_discontinuity(self) -> None:
        """Declare that the next bytes do not continue the previous ones. The last frame is kept to resynchronize."""
        self._buffer = b""
        self._last_frame_end = None
        self._sequences = {}
        self._read_boundaries = []
        self.is_ambiguous = False

    def _discard_bytes(self, byte_count: int) -> None:
        self._buffer = self._buffer[byte_count:]
        self._buffer_position += byte_count
        self._sequences = {key: value for key, value in self._sequences.items() if key[0] >= self._buffer_position}
        self._read_boundaries = [position for position in self._read_boundaries if position >= self._buffer_position]

    def _try_accept_block(self, end: int, length: int) -> bool:
        """Accept the block of `length` bytes before the marker at the position `end` if it is a frame."""
        start = end - length
        if start < max(self._buffer_position, self._last_frame_end or 0):
            return False
        start_offset = start - self._buffer_position
        if not self._buffer.startswith(MARKER, start_offset):
            return False
        block = self._buffer[start_offset : start_offset + length + len(MARKER)]  # Including both markers.
        inner_markers = _find_inner_markers(block)
        previous = self._sequences.pop((start, length), _BlockSequence())
        is_burst = self._is_read_boundary(end) and not any(
            self._is_read_boundary(start + offset) for offset in inner_markers
        )
        sequence = _BlockSequence(
            block_count=previous.block_count + 1,
            burst_count=previous.burst_count + 1 if is_burst else 0,
            inner_markers=(*previous.inner_markers[-2:], inner_markers),
        )
        if not self._classify_block(block, start, sequence):
            self._sequences[end, length] = sequence
            self.is_ambiguous |= sequence.block_count > _MIN_SYNC_BLOCKS
            return False
        self._store_frame(block[:length], start, inner_markers)
        return True

    def _store_frame(self, frame: bytes, start: int, inner_markers: frozenset[int]) -> None:
        length = len(frame)
        self.frame_count += 1
        if self._last_frame_end is not None:
            self.lost_frame_count += _divide_rounding_up(start - self._last_frame_end, length)
        if not inner_markers or length != len(self._last_frame):
            self._last_unambiguous_frame = frame
        self.layout = _LAYOUT_BY_FRAME_LENGTH[length]
        self._last_frame = frame
        self._last_inner_markers = inner_markers
        self._last_frame_end = start + length
        self._sequences = {}
        self.is_ambiguous = False

    def _is_read_boundary(self, marker_position: int) -> bool:
        """Return whether a read ended immediately before or after a marker."""
        return marker_position in self._read_boundaries or marker_position + len(MARKER) in self._read_boundaries

    def _classify_block(self, block: bytes, start: int, sequence: _BlockSequence) -> bool:
        """Return whether `block`, which is the last of `sequence`, is a frame."""
        length = len(block) - len(MARKER)
        inner_markers = sequence.inner_markers[-1]
        if sequence.block_count >= _MIN_SYNC_BLOCKS and not sequence.candidate_markers:
            return True
        is_confirmed_by_bursts = sequence.burst_count >= _MIN_SYNC_BLOCKS
        if length != len(self._last_frame):
            return is_confirmed_by_bursts
        if not (inner_markers or self._last_inner_markers):
            return self._last_frame_end is not None or sequence.block_count > 1

        is_contiguous = start == self._last_frame_end
        new_markers = inner_markers - self._last_inner_markers
        if is_contiguous and any(length - offset in self._last_inner_markers for offset in new_markers):
            # The number of lost bytes has moved the false marker exactly to the expected position of the true one.
            self._last_frame_end = None
            return False
        is_nearly_aligned = (
            self._last_frame_end is not None and (self._last_frame_end - start) % length <= _SHORT_LOSS_BYTES
        )
        if sequence.block_count == 1 and not is_nearly_aligned:
            return False  # The block may start at the true marker and end at the false one, or the reverse.

        shifts = {length - offset for offset in inner_markers} | self._last_inner_markers
        residuals = _ShiftResiduals(block, (self._last_frame, self._last_unambiguous_frame), shifts)
        if residuals.has_shifted_tail() or (not is_contiguous and residuals.has_shifted_head()):
            return False
        if is_contiguous or is_confirmed_by_bursts:
            return True
        return all(
            residuals.is_worse_with_shift(length - offset) or self._needs_fewer_lost_bytes(start, offset)
            for offset in sequence.candidate_markers
        )

    def _needs_fewer_lost_bytes(self, start: int, candidate_offset: int) -> bool:
        """Return whether a frame at `start` implies a short loss, and one at its inner marker a far longer loss."""
        if self._last_frame_end is None:
            return False
        length = len(self._last_frame)
        gap_bytes = start - self._last_frame_end
        lost_bytes = -gap_bytes % length
        candidate_lost_bytes = (lost_bytes - candidate_offset) % length
        corrupt_frame_count = _divide_rounding_up(gap_bytes, length)
        is_short_loss = lost_bytes <= _SHORT_LOSS_BYTES
        return is_short_loss and candidate_lost_bytes > _CANDIDATE_LOSS_RATIO * max(lost_bytes, corrupt_frame_count)


class _ShiftResiduals:
    """The squared residuals of a block against reference frames, unshifted and cyclically shifted.

    The residual of a byte is its clipped distance to the nearest of the reference frames.
    """

    def __init__(self, block: bytes, reference_frames: tuple[bytes, ...], shifts: Iterable[int]) -> None:
        self._shifts = [0, *shifts]
        indices = np.add.outer(self._shifts, np.arange(len(block)))
        expected = np.array(  # Shape (frames, shifts, bytes).
            [np.frombuffer(frame, np.uint8).take(indices, mode="wrap") for frame in reference_frames], int
        )
        distances = np.abs(expected - np.frombuffer(block, np.uint8)).min(axis=0)
        residuals = distances.clip(max=_MAX_DIFFERENCE_COUNTS) ** 2
        self._prefix_sums = residuals.cumsum(axis=1)  # Shape (shifts, bytes).
        self._margin = _SIGNIFICANCE_OFFSET + _SIGNIFICANCE_BYTES * residuals.mean(axis=1).min()

    def has_shifted_head(self) -> bool:
        """Return whether any prefix of the block matches significantly better with a shift."""
        return self._is_significantly_smaller(self._prefix_sums[1:], self._prefix_sums[0])

    def has_shifted_tail(self) -> bool:
        """Return whether any suffix of the block matches significantly better with a shift."""
        suffix_sums = self._prefix_sums[:, -1:] - self._prefix_sums
        return self._is_significantly_smaller(suffix_sums[1:], suffix_sums[0])

    def is_worse_with_shift(self, shift: int) -> bool:
        """Return whether the whole block matches significantly worse with `shift` than without."""
        totals = self._prefix_sums[:, -1]
        return self._is_significantly_smaller(totals[0], totals[self._shifts.index(shift)])

    def _is_significantly_smaller(self, residuals: np.ndarray, other_residuals: np.ndarray) -> bool:
        return bool((_SIGNIFICANCE_RATIO * residuals + self._margin < other_residuals).any())


def _find_inner_markers(block: bytes) -> frozenset[int]:
    """Return the offsets of the markers between the leading and the trailing marker of `block`."""
    offsets = []
    offset = 0
    while (offset := block.find(MARKER, offset + len(MARKER), len(block) - len(MARKER))) >= 0:
        offsets.append(offset)
    return frozenset(offsets)


def _divide_rounding_up(dividend: int, divisor: int) -> int:
    return -(-dividend // divisor)
