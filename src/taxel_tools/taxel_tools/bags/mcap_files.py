"""Writing of one MCAP storage file, and inspection and repair of the files of an existing bag."""

import fcntl
import os
import struct
from pathlib import Path
from typing import BinaryIO

from mcap.exceptions import McapError
from mcap.reader import make_reader
from mcap.summary import Summary
from mcap.writer import CompressionType, Writer
from rosbags.rosbag2.metadata import dump_qos_v8, parse_qos

from taxel_core.errors import FileAccessError, FileFormatError, InvalidArgumentError
from taxel_core.io.files import replace_atomically
from taxel_tools.bags.messages import get_typestore
from taxel_tools.bags.metadata import StorageFileSummary, get_offered_qos
from taxel_tools.bags.reader import Bag, Topic

_QOS_KEY = "offered_qos_profiles"
_MCAP_MAGIC = b"\x89MCAP0\r\n"  # At both ends of a complete file.


class McapEncoder:
    """Writes standard ROS 2 messages to a stream, with their definitions and their QoS."""

    def __init__(self, stream: BinaryIO) -> None:
        self._writer = Writer(stream, compression=CompressionType.LZ4)  # Zstandard is too slow for camera images.
        self._writer.start(profile="ros2")
        self._channel_ids: dict[Topic, int] = {}

    def add_message(self, topic: Topic, log_ns: int, data: bytes) -> None:
        """Append one message. Raises `InvalidArgumentError` if its type is not a standard one."""
        channel_id = self._channel_ids.get(topic) or self._register_channel(topic)
        self._writer.add_message(channel_id, log_time=log_ns, data=data, publish_time=log_ns)

    def flush(self) -> None:
        """Write the buffered messages to the stream."""
        self._writer.flush()

    def finish(self) -> None:
        """Write the buffered messages and the index."""
        self._writer.finish()

    def _register_channel(self, topic: Topic) -> int:
        if topic.type not in get_typestore().fielddefs:
            raise InvalidArgumentError(
                f"cannot record {topic.name}: {topic.type} is not a standard type such as std_msgs/msg/String"
            )
        definition, _ = get_typestore().generate_msgdef(topic.type, ros_version=2)
        schema_id = self._writer.register_schema(topic.type, "ros2msg", definition.encode())
        # rosbag2 reads the QoS from the channel if the MCAP file has no metadata.yaml.
        channel_metadata = {_QOS_KEY: get_offered_qos(topic)}
        self._channel_ids[topic] = self._writer.register_channel(topic.name, "cdr", schema_id, channel_metadata)
        return self._channel_ids[topic]


def lock_storage_file(file: BinaryIO) -> None:
    """Mark a file as in use until it is closed. Raises `FileAccessError` if another recorder is writing it."""
    try:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError as error:
        raise FileAccessError(f"another process is recording to {file.name}; stop it first") from error
    except OSError:
        pass  # Some network file systems have no locks, which must not prevent a recording.


def prepare_for_append(directory: Path) -> list[StorageFileSummary]:
    """Give each file of an interrupted recording its index, which other readers require, and summarize all files.

    Raises:
        FileFormatError: If `directory` is not a bag of uncompressed MCAP files.
        FileAccessError: If the bag is being recorded, or a file cannot be rewritten.
    """
    bag = Bag(directory)
    if any(path.suffix != ".mcap" for path in bag.files):
        raise FileFormatError(f"cannot append to {directory}: it is not a bag of uncompressed .mcap files")
    return [_prepare_file(bag, path) for path in bag.files]


def _prepare_file(bag: Bag, path: Path) -> StorageFileSummary:
    with path.open("rb") as file:
        lock_storage_file(file)
        summary = StorageFileSummary(path.name)
        for topic, log_ns, _ in bag.read_file(path):
            summary.add_message(topic, log_ns)
        if index := _read_index(file):
            summary.offered_qos = {
                channel.topic: dump_qos_v8(parse_qos(channel.metadata.get(_QOS_KEY, "")))
                for channel in index.channels.values()
            }
        elif _is_truncated(file) and all(topic.type in get_typestore().fielddefs for topic in summary.message_counts):
            _rewrite_file(bag, path)
    return summary


def _read_index(file: BinaryIO) -> Summary | None:
    if _is_truncated(file):
        return None
    file.seek(0)
    try:
        return make_reader(file).get_summary()
    except (McapError, struct.error, ValueError, OverflowError):
        return None


def _is_truncated(file: BinaryIO) -> bool:
    size = file.seek(0, os.SEEK_END)
    file.seek(max(size - len(_MCAP_MAGIC), 0))
    return size <= len(_MCAP_MAGIC) or file.read() != _MCAP_MAGIC


def _rewrite_file(bag: Bag, path: Path) -> None:
    with replace_atomically(path, overwrite=True) as temporary_path, temporary_path.open("wb") as stream:
        encoder = McapEncoder(stream)
        for message in bag.read_file(path):
            encoder.add_message(*message)
        encoder.finish()
