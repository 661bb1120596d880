"""Rate, age and incorrect frames of three readers of one FlexiTac stream on a pty, in real time.

python bench/flexitac_stream.py [SECONDS]

A process emulates a 12-row board at 100 Hz, and writes its bytes every millisecond as they are scanned. A frame's age
is the time from the write of its last byte until the caller, or a subscriber in another process, receives it.
"""

import multiprocessing
import os
import sys
import time
from collections.abc import Callable, MutableSequence
from contextlib import closing, suppress
from pathlib import Path

import numpy as np
from flexitac import FlexiTacSensor
from sensor_msgs.msg import Image

from taxel_core.calibration import Orientation
from taxel_devices.ports import Pty
from taxel_devices.tactile.flexitac.reader import FlexitacReader
from taxel_ros.bringup.processes import Graph, use_private_domain
from taxel_ros.client import GraphClient
from taxel_ros.transport import messages, qos, topics

DURATION_S = int(sys.argv[1]) if len(sys.argv) > 1 else 20
PERIOD_S = 0.01
WARM_UP_FRAME_COUNT = 600  # Uncorrupted and not measured, so that a reader can start.
MEASURED_FRAME_COUNT = round(DURATION_S / PERIOD_S)
TRAILING_FRAME_COUNT = 500
TAXEL_COUNT = 384
MARKER = b"\xaa\x55"
CHUNKS_PER_FRAME = 10
CHUNK_SIZE = 39
CORRUPTION_PROBABILITY = 0.03

type FrameCallback = Callable[[np.ndarray], None]


def generate_stream(*, is_adverse: bool) -> tuple[list[bytes], list[bytes], np.ndarray]:
    """Return distinct frames, their encodings, and the indices of the encodings that lack a byte."""
    rng = np.random.default_rng(0)
    frame_count = WARM_UP_FRAME_COUNT + MEASURED_FRAME_COUNT + TRAILING_FRAME_COUNT
    frames = rng.normal(rng.uniform(10, 40, TAXEL_COUNT), 1.5, (frame_count, TAXEL_COUNT)).round().astype(np.uint8)
    probability = CORRUPTION_PROBABILITY if is_adverse else 0
    corrupt_indices = WARM_UP_FRAME_COUNT + np.flatnonzero(rng.random(MEASURED_FRAME_COUNT) < probability)
    if is_adverse:
        frames[WARM_UP_FRAME_COUNT:, 175:177] = list(MARKER)
    encodings = [MARKER + frame.tobytes() for frame in frames]
    for index in corrupt_indices:
        offset = rng.integers(len(encodings[index]))
        encodings[index] = encodings[index][:offset] + encodings[index][offset + 1 :]
    return [frame.tobytes() for frame in frames], encodings, corrupt_indices


def write_stream(pty: Pty, encodings: list[bytes], start_s: float, write_times_s: MutableSequence[float]) -> None:
    for index, data in enumerate(encodings):
        for chunk in range(CHUNKS_PER_FRAME):
            due_s = start_s + (index + (chunk + 1) / CHUNKS_PER_FRAME) * PERIOD_S
            time.sleep(max(0, due_s - time.monotonic()))
            write_times_s[index] = time.monotonic()
            pty.write(data[CHUNK_SIZE * chunk : CHUNK_SIZE * (chunk + 1)])


def read_with_vendor_package(port: str, end_s: float, on_frame: FrameCallback) -> None:
    with FlexiTacSensor(port) as sensor, suppress(TimeoutError):
        while time.monotonic() < end_s:
            on_frame(sensor.read().raw)


def read_with_reader(port: str, end_s: float, on_frame: FrameCallback) -> None:
    with closing(FlexitacReader([port], Orientation(), time.time_ns)) as reader:
        while time.monotonic() < end_s:
            for frame in reader.read(0.02):
                on_frame(frame.counts)


def read_with_node(port: str, end_s: float, on_frame: FrameCallback) -> None:
    with (
        use_private_domain(),
        Path(os.devnull).open("w") as null_output,
        Graph("sensor", {"sensor": "flexitac", "port": port}, null_output),
        GraphClient() as client,
    ):
        client.subscribe(Image, topics.COUNTS, lambda image: on_frame(messages.decode_grid(image)), qos.RECORD)
        client.sleep(end_s - time.monotonic())


def measure_reader(read: Callable[[str, float, FrameCallback], None], *, is_adverse: bool) -> str:
    """Return one reader's cells of the result table."""
    frames, encodings, corrupt_indices = generate_stream(is_adverse=is_adverse)
    index_by_frame = {frame: index for index, frame in enumerate(frames)}
    received: list[tuple[float, int | None]] = []  # Arrival time, and the index of the frame if it is correct.

    def on_frame(counts: np.ndarray) -> None:
        received.append((time.monotonic(), index_by_frame.get(counts.astype(np.uint8).tobytes())))

    with closing(Pty()) as pty:
        start_s = time.monotonic() + 0.2
        write_times_s = multiprocessing.RawArray("d", len(encodings))
        fork_context = multiprocessing.get_context("fork")  # The child must inherit the pty.
        writer = fork_context.Process(target=write_stream, args=(pty, encodings, start_s, write_times_s))
        writer.start()
        window_start_s = start_s + WARM_UP_FRAME_COUNT * PERIOD_S
        window_end_s = window_start_s + DURATION_S
        read(pty.path, window_end_s + 0.1, on_frame)
        writer.terminate()
        writer.join()

    measured = [(arrival_s, index) for arrival_s, index in received if window_start_s < arrival_s <= window_end_s]
    ages_ms = [1000 * (arrival_s - write_times_s[index]) for arrival_s, index in measured if index is not None]
    expected_indices = set(range(WARM_UP_FRAME_COUNT, WARM_UP_FRAME_COUNT + MEASURED_FRAME_COUNT))
    lost_indices = expected_indices - {index for _, index in received}
    unexplained_losses = lost_indices - {index + offset for index in corrupt_indices for offset in (-1, 0, 1)}
    ages = " / ".join(f"{age_ms:.1f}" for age_ms in np.percentile(ages_ms or [np.nan], [50, 99, 100]))
    rate_hz = len(ages_ms) / DURATION_S
    return f"{rate_hz:.0f} | {ages} | {len(measured) - len(ages_ms)} | {len(lost_indices)} | {len(unexplained_losses)}"


def main() -> None:
    readers = {"flexitac read()": read_with_vendor_package, "FlexitacReader": read_with_reader, "node": read_with_node}
    dropped_byte_count = len(generate_stream(is_adverse=True)[2])
    streams = {"clean": False, f"marker in the data, {dropped_byte_count} bytes dropped": True}
    print("| Stream | Reader | Correct (Hz) | Age (ms): median / 99% / max | Incorrect | Lost | Lost though intact |")
    for stream_name, is_adverse in streams.items():
        for reader_name, read in readers.items():
            print(f"| {stream_name} | {reader_name} | {measure_reader(read, is_adverse=is_adverse)} |", flush=True)


if __name__ == "__main__":
    main()
