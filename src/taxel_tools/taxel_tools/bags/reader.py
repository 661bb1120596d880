"""A fault-tolerant bag reader: MCAP or SQLite, split, compressed, truncated or without metadata.

Each file is read sequentially. The reader needs no index, message definition or `metadata.yaml`, so it also returns
the messages of an interrupted recording and messages of unknown types.
"""

import io
import re
import shlex
import shutil
import sqlite3
import struct
import tempfile
from collections.abc import Callable, Iterator
from contextlib import closing, suppress
from pathlib import Path
from typing import IO, NamedTuple

import zstandard
from mcap.data_stream import ReadDataStream
from mcap.exceptions import McapError
from mcap.opcode import Opcode
from mcap.records import Channel, Chunk, McapRecord, Message, Schema
from mcap.stream_reader import StreamReader, get_chunk_data_stream

from taxel_core.errors import FileAccessError, FileFormatError, TaxelError
from taxel_core.io.yaml_files import read_yaml

METADATA_FILENAME = "metadata.yaml"
MAX_RECORD_BYTES = 256 * 2**20
_STORAGE_FILENAME = re.compile(r".+\.(mcap|db3)(\.zstd)?", re.IGNORECASE)
_ROS1_MAGIC = b"#ROSBAG V"
_ZSTD_MAGIC = b"\x28\xb5\x2f\xfd"  # CDR data starts with a zero byte, so this prefix identifies a compressed message.
_RECORD_HEADER = struct.Struct("<BQ")  # Opcode and length.
_MESSAGE_HEADER = struct.Struct("<H4xQ8x")  # Channel id and log time.
_DEFINITION_READERS: dict[int, Callable[[ReadDataStream], McapRecord]] = {
    Opcode.SCHEMA: Schema.read,
    Opcode.CHANNEL: Channel.read,
}
_CORRUPTION_ERRORS = (
    McapError,
    sqlite3.DatabaseError,
    zstandard.ZstdError,
    struct.error,
    ValueError,
    RuntimeError,
    OverflowError,
)


class Topic(NamedTuple):
    """The name of a topic, and its message type, such as `sensor_msgs/msg/Image`."""

    name: str
    type: str


BagMessage = tuple[Topic, int, bytes]  # The topic, the log time in nanoseconds and the CDR bytes.


def split_topic_name(topic: Topic) -> tuple[str, str]:
    """Split the name of a Taxel topic: `/lab/hand/policy/step` gives `lab/hand` and `policy/step`."""
    parts = topic.name.strip("/").split("/")
    return "/".join(parts[:-2]), "/".join(parts[-2:])


def is_bag(path: Path) -> bool:
    """Return whether `path` is a directory, a bag's metadata file or storage file, or a ROS 1 bag."""
    has_bag_filename = path.name == METADATA_FILENAME or bool(_STORAGE_FILENAME.fullmatch(path.name))
    return path.is_dir() or has_bag_filename or _is_ros1_bag(path)


class Bag:
    """An iterable over the `(topic, log_ns, cdr_bytes)` of every readable message in a bag.

    Attributes:
        path: The bag directory, or the single storage file.
        files: The storage files, in recording order.
        warnings: One message for each missing, truncated or corrupt file. Complete only after iteration.
    """

    def __init__(self, path: str | Path) -> None:
        """Find the storage files of a bag.

        Args:
            path: The bag directory, its `metadata.yaml`, or one storage file.

        Raises:
            FileAccessError: If `path` does not exist.
            FileFormatError: If the directory contains no storage file, or the bag is of ROS 1.
        """
        path = Path(path)
        self.path = path.parent if path.name == METADATA_FILENAME else path
        self.warnings: list[str] = []
        if not self.path.exists():
            raise FileAccessError(f"{self.path} does not exist")
        _reject_ros1_bag(self.path)
        self.files = self._find_storage_files() if self.path.is_dir() else [self.path]

    def __iter__(self) -> Iterator[BagMessage]:
        for file in self.files:
            yield from self.read_file(file)

    def read_file(self, file: Path) -> Iterator[BagMessage]:
        """Yield the messages of one of `files`, in the order in which they were written."""
        messages = self._read_mcap(file) if ".mcap" in file.name.lower() else _read_sqlite(file)
        message_count = 0
        try:
            for topic, log_ns, data in messages:
                if data.startswith(_ZSTD_MAGIC):
                    data = zstandard.decompress(data, MAX_RECORD_BYTES)
                message_count += 1
                yield topic, log_ns, data
        except _CORRUPTION_ERRORS:
            self._add_warning(f"{file.name} is truncated or corrupt; its first {message_count} messages were read")

    def _add_warning(self, message: str) -> None:
        if message not in self.warnings:  # Each iteration finds the same faults.
            self.warnings.append(message)

    def _find_storage_files(self) -> list[Path]:
        names = {
            file.name
            for file in self.path.iterdir()
            if _STORAGE_FILENAME.fullmatch(file.name) and not file.name.startswith(".")
        }
        names -= {f"{name}.zstd" for name in names}  # An interrupted compression leaves both files; use the original.
        if not names:
            for file in sorted(self.path.glob("*.bag")):
                _reject_ros1_bag(file)
            raise FileFormatError(f"{self.path} is not a bag: it contains no .mcap or .db3 file")
        self._warn_of_missing_files(names)
        return [self.path / name for name in sorted(names, key=_get_natural_sort_key)]

    def _warn_of_missing_files(self, existing_names: set[str]) -> None:
        """Compare the files with the list in the metadata. Missing or invalid metadata is not an error."""
        uncompressed_names = {name.removesuffix(".zstd") for name in existing_names}
        with suppress(TaxelError, KeyError, TypeError):
            metadata = read_yaml(self.path / METADATA_FILENAME)["rosbag2_bagfile_information"]
            self.warnings += [
                f"{name} is listed in {METADATA_FILENAME} but is missing"
                for name in metadata["relative_file_paths"]
                if Path(name).name.removesuffix(".zstd") not in uncompressed_names
            ]

    def _read_mcap(self, file: Path) -> Iterator[BagMessage]:
        decoder = _McapDecoder()
        corrupt_chunk_count = 0
        try:
            with _open_decompressed(file) as stream:
                for record in StreamReader(stream, emit_chunks=True, record_size_limit=MAX_RECORD_BYTES).records:
                    if isinstance(record, Chunk):
                        try:
                            yield from decoder.unpack_chunk(record)
                        except _CORRUPTION_ERRORS:
                            corrupt_chunk_count += 1
                    elif not isinstance(record, Message):
                        decoder.add_definition(record)
                    elif topic := decoder.topics.get(record.channel_id):
                        yield topic, record.log_time, record.data
        finally:
            if corrupt_chunk_count:
                self._add_warning(f"{file.name} has {corrupt_chunk_count} corrupt chunk(s), which were skipped")


class _McapDecoder:
    """Tracks the schemas and channels of one MCAP file, and unpacks its chunks."""

    def __init__(self) -> None:
        self.topics: dict[int, Topic] = {}  # By channel id.
        self._type_names: dict[int, str] = {}  # By schema id.

    def add_definition(self, record: McapRecord) -> None:
        """Register a schema or a channel. Other records are ignored."""
        if isinstance(record, Schema):
            self._type_names[record.id] = record.name
        elif isinstance(record, Channel):
            self.topics[record.id] = Topic(record.topic, self._type_names.get(record.schema_id, "unknown"))

    def unpack_chunk(self, chunk: Chunk) -> Iterator[BagMessage]:
        """Yield the messages of a chunk. mcap's `breakup_chunk` would take longer than the rest of a calibration."""
        stream, size = get_chunk_data_stream(chunk, validate_crc=True)
        records = stream.read(size)
        end = 0
        while end < size:
            opcode, length = _RECORD_HEADER.unpack_from(records, end)
            start = end + _RECORD_HEADER.size
            end = start + length
            if read_definition := _DEFINITION_READERS.get(opcode):
                self.add_definition(read_definition(ReadDataStream(io.BytesIO(records[start:end]))))
            elif opcode == Opcode.MESSAGE:
                channel_id, log_ns = _MESSAGE_HEADER.unpack_from(records, start)
                if topic := self.topics.get(channel_id):
                    yield topic, log_ns, records[start + _MESSAGE_HEADER.size : end]


def _is_ros1_bag(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return file.read(len(_ROS1_MAGIC)) == _ROS1_MAGIC


def _reject_ros1_bag(path: Path) -> None:
    if _is_ros1_bag(path):
        command = shlex.join(["rosbags-convert", "--src", str(path), "--dst", f"{path.with_suffix('')}_ros2"])
        raise FileFormatError(f"{path} is a ROS 1 bag; convert it to ROS 2 with `{command}`")


def _read_sqlite(file: Path) -> Iterator[BagMessage]:
    if _is_compressed(file):
        with tempfile.NamedTemporaryFile(suffix=".db3") as decompressed_file, _open_decompressed(file) as stream:
            shutil.copyfileobj(stream, decompressed_file)
            decompressed_file.flush()
            yield from _read_sqlite(Path(decompressed_file.name))
        return

    # A killed recorder leaves its last messages in a write-ahead log, which `immutable` would ignore.
    access_mode = "mode=ro" if Path(f"{file}-wal").exists() else "immutable=1"
    with closing(sqlite3.connect(f"{file.resolve().as_uri()}?{access_mode}", uri=True)) as database:
        database.execute("PRAGMA writable_schema = ON")  # Permits a file that is shorter than its header declares.
        topic_rows = database.execute("SELECT id, name, type FROM topics")
        topics = {topic_id: Topic(name, type_name) for topic_id, name, type_name in topic_rows}
        for topic_id, log_ns, data in database.execute("SELECT topic_id, timestamp, data FROM messages ORDER BY id"):
            if topic_id not in topics or not isinstance(data, bytes):
                raise sqlite3.DatabaseError("invalid row in a partially written database page")
            yield topics[topic_id], log_ns, data


def _is_compressed(file: Path) -> bool:
    return file.suffix.lower() == ".zstd"


def _open_decompressed(file: Path) -> IO[bytes]:
    if _is_compressed(file):
        return io.BufferedReader(zstandard.open(file, "rb"))
    return file.open("rb")


def _get_natural_sort_key(name: str) -> str:
    """Pad the numbers in `name` with zeros, so that bag_2 sorts before bag_10."""
    return re.sub(r"\d+", lambda number: number[0].zfill(20), name)
