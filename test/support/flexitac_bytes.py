"""The byte stream of a FlexiTac board, built independently of Taxel's emulator."""

import numpy as np

MARKER = b"\xaa\x55"
COLUMN_COUNT = 32
PRESSED_FRAMES = range(10, 50)


def make_frames(rng, rows, marker_indices, pattern="pad", frame_count=60, pressed_frames=PRESSED_FRAMES):
    """Generate distinct frames, without their leading markers.

    Args:
        rng: The source of the noise.
        rows: The number of rows of the pad.
        marker_indices: During the press, each of these taxels and its successor read as a false marker.
        pattern: "pad" for a varied rest level and a moving press, "flat" for a uniform rest level, or "random".
        frame_count: The number of frames.
        pressed_frames: The indices of the frames during the press.
    """
    taxel_count = COLUMN_COUNT * rows
    rest_counts = np.full(taxel_count, 20.0) if pattern == "flat" else rng.uniform(10, 40, taxel_count)
    row, column = np.divmod(np.arange(taxel_count), COLUMN_COUNT)
    frames = []
    for frame_index in range(frame_count):
        counts = rng.uniform(0, 160, taxel_count) if pattern == "random" else rng.normal(rest_counts, 1.5)
        pressed_indices = marker_indices if frame_index in pressed_frames else ()
        if pattern == "pad":
            for index in pressed_indices:
                distance = np.hypot(row - index // COLUMN_COUNT, column - index % COLUMN_COUNT - 0.05 * frame_index)
                counts += 100 / len(marker_indices) * np.exp(-(distance**2) / 10)
        for index in pressed_indices:
            counts[index : index + 2] = list(MARKER)
        frames.append(counts.round().clip(0, 255).astype(np.uint8).tobytes())
    return frames


def encode_frames(frames):
    """Prepend the marker to each frame."""
    return [MARKER + frame for frame in frames]


def assert_only_frames_near_corruption_lost(frames, parsed_frames, corrupt_indices, first_index=3):
    """Assert that `parsed_frames` are correct and in order, and lack only corrupt frames and their neighbours."""
    assert set(parsed_frames) <= set(frames)
    parsed_indices = [frames.index(frame) for frame in parsed_frames]
    assert parsed_indices == sorted(set(parsed_indices))
    allowed_losses = {index + offset for index in corrupt_indices for offset in (-1, 0, 1)}
    assert set(range(first_index, len(frames))) - set(parsed_indices) <= allowed_losses
