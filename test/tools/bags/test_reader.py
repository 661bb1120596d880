"""`Bag` on files of other writers, and on truncated or corrupt files."""

import io
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
import zstandard
from hypothesis import given, settings
from hypothesis import strategies as st
from mcap.reader import make_reader
from mcap.writer import CompressionType
from mcap.writer import Writer as McapWriter
from rosbags import rosbag1
from rosbags.rosbag2 import CompressionFormat, CompressionMode, StoragePlugin, Writer

from support.synthetic import STRING_TYPE, encode_string_cdr
from taxel_core.errors import FileFormatError
from taxel_tools.bags.messages import get_typestore
from taxel_tools.bags.reader import Bag, Topic
from taxel_tools.calibrating.session import read_session
from taxel_tools.cli import main

ROSBAG2_TEST_BAGS = Path(__file__).parents[4] / "shared" / "data" / "outside" / "rosbag2"
TOPIC = Topic("/chatter", STRING_TYPE)
MESSAGES = [(TOPIC, 1000 + index, encode_string_cdr(f"text {index:040}")) for index in range(2000)]


def write_with_rosbags(directory, storage, compression_mode=None):
    writer = Writer(directory, version=8, storage_plugin=storage)
    if compression_mode:
        writer.set_compression(compression_mode, CompressionFormat.ZSTD)
    with writer:
        connection = writer.add_connection(TOPIC.name, TOPIC.type, typestore=get_typestore())
        for _, log_ns, data in MESSAGES:
            writer.write(connection, log_ns, data)
    return directory


def write_with_mcap(path, messages, **writer_options):
    with path.open("wb") as file:
        writer = McapWriter(file, **writer_options)
        writer.start("ros2")
        schema_id = writer.register_schema(TOPIC.type, "ros2msg", b"string data")
        channel_id = writer.register_channel(TOPIC.name, "cdr", schema_id)
        for _, log_ns, data in messages:
            writer.add_message(channel_id, log_ns, data, log_ns)
        writer.finish()
    return path


def read_indexed_message_count(mcap_path):
    return make_reader(io.BytesIO(mcap_path.read_bytes())).get_summary().statistics.message_count


@pytest.mark.parametrize("storage", StoragePlugin)
@pytest.mark.parametrize("compression_mode", [None, CompressionMode.FILE, CompressionMode.MESSAGE])
def test_reads_every_storage_and_compression_with_or_without_metadata(tmp_path, storage, compression_mode):
    directory = write_with_rosbags(tmp_path / "bag", storage, compression_mode).rename(tmp_path / "my bag #1")
    bag = Bag(directory / "metadata.yaml")
    assert list(bag) == MESSAGES
    assert not bag.warnings

    (directory / "metadata.yaml").unlink()
    assert list(Bag(directory)) == MESSAGES


def test_split_files_are_read_in_numeric_order(tmp_path):
    for index in range(12):
        write_with_mcap(tmp_path / f"run_{index}.mcap", [MESSAGES[index]], compression=CompressionType.LZ4)
    assert list(Bag(tmp_path)) == MESSAGES[:12]


def test_file_that_is_listed_in_metadata_but_missing_causes_warning(tmp_path):
    write_with_mcap(tmp_path / "run_0.mcap", MESSAGES[:1])
    metadata = "rosbag2_bagfile_information: {relative_file_paths: [run_0.mcap, run_12.mcap]}"
    (tmp_path / "metadata.yaml").write_text(metadata)
    bag = Bag(tmp_path)
    assert list(bag) == MESSAGES[:1]
    (warning,) = bag.warnings
    assert "run_12.mcap" in warning


@settings(max_examples=40)
@given(fraction=st.floats(0, 0.999), is_chunked=st.booleans(), is_zero_padded=st.booleans())
def test_truncated_mcap_yields_first_messages_and_warning(tmp_path_factory, fraction, is_chunked, is_zero_padded):
    path = tmp_path_factory.getbasetemp() / "truncated.mcap"
    content = write_with_mcap(path, MESSAGES[:200], use_chunking=is_chunked, chunk_size=999).read_bytes()
    padding = bytes(512) if is_zero_padded and is_chunked else b""
    path.write_bytes(content[: int(len(content) * fraction)] + padding)

    bag = Bag(path)
    messages = list(bag)
    assert messages == MESSAGES[: len(messages)]
    assert len(messages) >= 200 * fraction - 30
    assert str(len(messages)) in bag.warnings[-1].split()


def test_corrupt_chunk_is_skipped(tmp_path):
    path = write_with_mcap(tmp_path / "bag.mcap", MESSAGES, chunk_size=5000, compression=CompressionType.NONE)
    path.write_bytes(path.read_bytes().replace(MESSAGES[900][2], MESSAGES[5][2]))

    bag = Bag(path)
    messages = list(bag)
    assert 1900 < len(messages) < 2000
    assert set(messages) < set(MESSAGES)
    assert messages[-1] == MESSAGES[-1]
    (warning,) = bag.warnings
    assert {"bag.mcap", "1"} <= set(warning.split())


@pytest.mark.parametrize("is_compressed", [False, True])
def test_truncated_database_yields_first_messages_and_warning(tmp_path, is_compressed):
    (database_path,) = write_with_rosbags(tmp_path / "bag", StoragePlugin.SQLITE3).glob("*.db3")
    content = database_path.read_bytes()
    content = content[: len(content) * 2 // 3 + 100]
    path = tmp_path / ("truncated.db3.zstd" if is_compressed else "truncated.db3")
    path.write_bytes(zstandard.compress(content) if is_compressed else content)

    bag = Bag(path)
    messages = list(bag)
    assert len(messages) > 800
    assert messages == MESSAGES[: len(messages)]
    assert {path.name, str(len(messages))} <= set(bag.warnings[0].split())


def test_reads_messages_in_write_ahead_log(tmp_path):
    directory = write_with_rosbags(tmp_path / "bag", StoragePlugin.SQLITE3)
    data = encode_string_cdr("last")
    with closing(sqlite3.connect(next(directory.glob("*.db3")), isolation_level=None)) as database:
        database.execute("PRAGMA journal_mode = WAL")
        database.execute("INSERT INTO messages (topic_id, timestamp, data) VALUES (1, 9999, ?)", [data])
        assert list(Bag(directory))[-1] == (TOPIC, 9999, data)


def test_directory_without_storage_file_is_rejected(tmp_path):
    with pytest.raises(FileFormatError, match=r"\.mcap"):
        Bag(tmp_path)


@pytest.mark.skipif(not ROSBAG2_TEST_BAGS.is_dir(), reason="needs the test bags of ros2/rosbag2")
@pytest.mark.parametrize(
    ("bag_name", "message_count"),
    [
        ("v4_mcap_talker", 20),
        ("v4_sqlite3_talker", 20),
        ("v7_mcap_cdr_test", 7),
        ("v8_mcap_services", 10),
        ("nometa_mcap_split", None),
    ],
)
class TestRosbag2Bags:
    def test_all_messages_are_read(self, bag_name, message_count):
        bag = Bag(ROSBAG2_TEST_BAGS / bag_name)
        expected_count = message_count or sum(map(read_indexed_message_count, bag.files))
        assert len(list(bag)) == expected_count
        assert not bag.warnings

    def test_calibrate_reports_missing_counts_and_lists_topics(self, tmp_path, capsys, bag_name, message_count):
        directory = ROSBAG2_TEST_BAGS / bag_name
        assert main(["calibrate", str(directory), "-o", str(tmp_path / "pads.yaml")]) == 1
        error_output = capsys.readouterr().err
        assert "tactile/counts" in error_output
        assert all(topic.name in error_output for topic, _, _ in Bag(directory))


def test_path_may_be_a_string(tmp_path):
    assert list(Bag(str(write_with_mcap(tmp_path / "bag.mcap", MESSAGES[:3])))) == MESSAGES[:3]


def test_repeated_iteration_adds_no_duplicate_warning(tmp_path):
    path = write_with_mcap(tmp_path / "bag.mcap", MESSAGES, chunk_size=4096)
    path.write_bytes(path.read_bytes()[:5000])
    bag = Bag(path)
    assert list(bag) == list(bag)
    assert len(bag.warnings) == 1


@pytest.mark.parametrize("read_input", [Bag, read_session])
@pytest.mark.parametrize("relative_path", ["force.bag", "."])
def test_ros1_bag_is_rejected_with_conversion_command(tmp_path, read_input, relative_path):
    with rosbag1.Writer(tmp_path / "force.bag"):
        pass
    with pytest.raises(FileFormatError, match="rosbags-convert"):
        read_input(tmp_path / relative_path)
