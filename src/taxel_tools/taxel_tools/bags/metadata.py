"""The content of a bag's `metadata.yaml`, in rosbag2's format version 8."""

import os
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

import yaml

from taxel_tools.bags.messages import get_typestore
from taxel_tools.bags.reader import Topic

_FORMAT_VERSION = 8
_EMPTY_FILE_START_NS = 2**63 - 1  # The start time that rosbag2 writes for a file without messages.
_LATCHED_TOPIC_SUFFIXES = ("/status", "/tactile/source")
# Without this profile, `ros2 bag play` publishes a status as volatile, which Taxel's latched subscribers do not match.
_LATCHED_QOS_YAML = yaml.safe_dump(
    [
        {
            "history": 1,  # Keep last.
            "depth": 1,
            "reliability": 1,  # Reliable.
            "durability": 1,  # Transient local.
            "liveliness": 1,  # Automatic.
            "deadline": {"sec": 0, "nsec": 0},
            "lifespan": {"sec": 0, "nsec": 0},
            "liveliness_lease_duration": {"sec": 0, "nsec": 0},
            "avoid_ros_namespace_conventions": False,
        }
    ]
)


@dataclass
class StorageFileSummary:
    """The message counts and the range of log times of one storage file.

    `offered_qos` holds the QoS of each channel, for a file that was written by another program or release.
    """

    filename: str
    message_counts: Counter[Topic] = field(default_factory=Counter)
    start_ns: int = _EMPTY_FILE_START_NS
    end_ns: int = 0
    offered_qos: dict[str, str] = field(default_factory=dict)  # By topic name.

    def add_message(self, topic: Topic, log_ns: int) -> None:
        """Count one message."""
        self.message_counts[topic] += 1
        self.start_ns = min(self.start_ns, log_ns)
        self.end_ns = max(self.end_ns, log_ns)


def get_offered_qos(topic: Topic) -> str:
    """Return the topic's `offered_qos_profiles` as YAML. An empty string selects rosbag2's default."""
    return _LATCHED_QOS_YAML if topic.name.endswith(_LATCHED_TOPIC_SUFFIXES) else ""


def format_metadata(summaries: Sequence[StorageFileSummary]) -> str:
    """Return the text of `metadata.yaml` for a bag of MCAP files."""
    # `rosbags` skips a channel whose QoS is not listed, so a topic has one entry per QoS, the latest first.
    message_counts = Counter[tuple[Topic, str]]()
    for summary in reversed(summaries):
        for topic, message_count in summary.message_counts.items():
            message_counts[topic, summary.offered_qos.get(topic.name, get_offered_qos(topic))] += message_count
    information = {
        "version": _FORMAT_VERSION,
        "storage_identifier": "mcap",
        **_describe_extent(summaries),
        "topics_with_message_count": [
            {"topic_metadata": _describe_topic(topic, offered_qos), "message_count": message_count}
            for (topic, offered_qos), message_count in message_counts.items()
        ],
        "compression_format": "",
        "compression_mode": "",
        "relative_file_paths": [summary.filename for summary in summaries],
        "files": [{"path": summary.filename, **_describe_extent([summary])} for summary in summaries],
        "custom_data": None,
        "ros_distro": os.environ.get("ROS_DISTRO", ""),
    }
    return yaml.safe_dump({"rosbag2_bagfile_information": information}, sort_keys=False)


def _describe_extent(summaries: Sequence[StorageFileSummary]) -> dict[str, object]:
    start_ns = min(summary.start_ns for summary in summaries)
    end_ns = max(summary.end_ns for summary in summaries)
    return {
        "starting_time": {"nanoseconds_since_epoch": start_ns},
        "duration": {"nanoseconds": max(end_ns - start_ns, 0)},
        "message_count": sum(summary.message_counts.total() for summary in summaries),
    }


def _describe_topic(topic: Topic, offered_qos: str) -> dict[str, str]:
    is_standard_type = topic.type in get_typestore().fielddefs
    return {
        "name": topic.name,
        "type": topic.type,
        "serialization_format": "cdr",
        "offered_qos_profiles": offered_qos,
        "type_description_hash": get_typestore().hash_rihs01(topic.type) if is_standard_type else "",
    }
