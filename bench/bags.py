"""Process time to write and read a bag of 500 Hz counts, against the library `rosbags` on the same messages.

python bench/bags.py
"""

import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
from rosbags.rosbag2 import Reader, StoragePlugin, Writer

from taxel_tools.bags.messages import get_typestore
from taxel_tools.bags.reader import Bag
from taxel_tools.bags.writer import BagWriter

TOPIC = "/tactile/counts"
MESSAGE_TYPE = "sensor_msgs/msg/Image"
PERIOD_NS = 2_000_000
MESSAGES_PER_MINUTE = 30_000
CDR_HEADER = b"\0\1\0\0"


def write_with_taxel(directory: Path, messages: list[bytes]) -> None:
    with BagWriter(directory) as writer:
        for index, data in enumerate(messages):
            writer.write(TOPIC, MESSAGE_TYPE, index * PERIOD_NS, data)


def write_with_rosbags(directory: Path, messages: list[bytes]) -> None:
    with Writer(directory, version=9, storage_plugin=StoragePlugin.MCAP) as writer:
        connection = writer.add_connection(TOPIC, MESSAGE_TYPE, typestore=get_typestore())
        for index, data in enumerate(messages):
            writer.write(connection, index * PERIOD_NS, data)


def read_with_taxel(directory: Path, messages: list[bytes]) -> None:
    assert [data for _, _, data in Bag(directory)] == messages


def read_with_rosbags(directory: Path, messages: list[bytes]) -> None:
    with Reader(directory) as reader:
        assert [data for _, _, data in reader.messages()] == messages


def measure_us(operation: Callable[[Path, list[bytes]], None], directory: Path, messages: list[bytes]) -> float:
    """Return the process time per message."""
    start_s = time.process_time()
    operation(directory, messages)
    return 1e6 * (time.process_time() - start_s) / len(messages)


def print_comparison(label: str, taxel_us: float, rosbags_us: float) -> None:
    print(f"{label:14}Taxel {taxel_us:4.1f} µs, rosbags {rosbags_us:4.1f} µs: {rosbags_us / taxel_us:.1f}x")


def main() -> None:
    get_typestore()  # Exclude its construction from the timing.
    for minutes in (1, 10):
        counts = np.random.default_rng(0).normal(12_000, 4, (minutes * MESSAGES_PER_MINUTE, 84)).astype("<u2")
        messages = [CDR_HEADER + row.tobytes() for row in counts]
        with tempfile.TemporaryDirectory() as directory:
            taxel_bag = Path(directory) / "taxel"
            taxel_us = measure_us(write_with_taxel, taxel_bag, messages)
            rosbags_us = measure_us(write_with_rosbags, Path(directory) / "rosbags", messages)
            print_comparison(f"{minutes:2} min, write", taxel_us, rosbags_us)
            taxel_us = measure_us(read_with_taxel, taxel_bag, messages)
            rosbags_us = measure_us(read_with_rosbags, taxel_bag, messages)
            print_comparison(f"{minutes:2} min, read", taxel_us, rosbags_us)


if __name__ == "__main__":
    main()
