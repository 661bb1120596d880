"""Feeds the viewer from a bag."""

import time
from typing import NoReturn

from taxel_core.errors import FileFormatError
from taxel_core.timing import NS_PER_S
from taxel_tools.bags.reader import Bag, split_topic_name
from taxel_tools.bags.tactile_samples import COUNTS_TOPIC
from taxel_tools.viewer.snapshot import SnapshotBuilder

_MAX_GAP_S = 1.0  # A longer pause in the recording is skipped.
_MIN_SLEEP_S = 0.005
_LOOP_PAUSE_S = 0.5


def stream_bag(bag: Bag, snapshot_builder: SnapshotBuilder, namespace: str) -> NoReturn:
    """Play back a bag at its recorded rate, in a loop, until interrupted.

    Args:
        bag: The recording.
        snapshot_builder: Receives the messages.
        namespace: The namespace to play back. An empty string selects all messages.

    Raises:
        FileFormatError: If the bag has no counts in that namespace.
    """
    while True:
        _stream_once(bag, snapshot_builder, namespace.strip("/"))
        time.sleep(_LOOP_PAUSE_S)


def _stream_once(bag: Bag, snapshot_builder: SnapshotBuilder, namespace: str) -> None:
    clock_offset_s = None  # Monotonic time minus log time.
    has_counts = False
    for topic, log_ns, data in bag:
        topic_namespace, relative_name = split_topic_name(topic)
        if namespace and topic_namespace != namespace:
            continue
        log_time_s = log_ns / NS_PER_S
        if clock_offset_s is None:
            clock_offset_s = time.monotonic() - log_time_s
        delay_s = clock_offset_s + log_time_s - time.monotonic()
        if delay_s > _MAX_GAP_S:
            clock_offset_s -= delay_s
        elif delay_s > _MIN_SLEEP_S:
            time.sleep(delay_s)
        snapshot_builder.add_message(*topic, log_ns, data)
        if relative_name == COUNTS_TOPIC:
            has_counts = True
    if not has_counts:
        raise FileFormatError(f"{bag.path} contains no {COUNTS_TOPIC}")
