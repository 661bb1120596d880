"""`BagWriter`, checked with independent readers and after simulated failures."""

import errno
import os
import shutil
import subprocess
import sys
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
import yaml
from mcap.reader import make_reader
from rosbags.highlevel import AnyReader

from support.synthetic import IMAGE_TYPE, STRING_TYPE, encode_image_cdr, encode_string_cdr, write_bag
from support.waiting import wait_until
from taxel_core.errors import FileAccessError, FileFormatError, InvalidArgumentError, OutputExistsError
from taxel_tools.bags.reader import Bag
from taxel_tools.bags.writer import BagWriter

RECORDER_SCRIPT = """
import os, resource, sys, time
from pathlib import Path
from taxel_tools.bags.writer import BagWriter

directory, max_file_bytes, message_count = sys.argv[1:]
with BagWriter(Path(directory)) as writer:
    resource.setrlimit(resource.RLIMIT_FSIZE, (int(max_file_bytes), int(max_file_bytes)))
    for index in range(int(message_count)):
        writer.write("/noise", "std_msgs/msg/String", index, bytes(4) + os.urandom(996))
        time.sleep(0.002)
    print("written", flush=True)
    time.sleep(60)
"""
RELEASED_BAG = Path(__file__).parents[2] / "compatibility" / "v0.2.0" / "guided_bag"
LATCHED_MESSAGES = [
    (topic, STRING_TYPE, 1, encode_string_cdr("{}")) for topic in ("/tactile/source", "/tactile/status", "/note")
]
FIRST_MESSAGE_DATA = encode_string_cdr("first")


def build_recorder_command(directory, *, max_file_bytes, message_count):
    return [sys.executable, "-c", RECORDER_SCRIPT, directory, str(max_file_bytes), str(message_count)]


def read_payloads(directory):
    return [data for _, _, data in Bag(directory)]


def read_with_rosbags(path):
    with AnyReader([path]) as reader:
        return Counter((connection.topic, log_ns, bytes(data)) for connection, log_ns, data in reader.messages())


def read_with_mcap(path):
    with path.open("rb") as file:
        messages = make_reader(file).iter_messages()
        return Counter((channel.topic, message.log_time, message.data) for _, channel, message in messages)


def assert_readable_by_other_libraries(directory, message_count):
    expected = Counter((topic.name, log_ns, data) for topic, log_ns, data in Bag(directory))
    assert expected.total() == message_count
    assert read_with_rosbags(directory) == expected
    for read_file in (read_with_rosbags, read_with_mcap):
        assert sum(map(read_file, directory.glob("*.mcap")), Counter()) == expected


@pytest.fixture
def existing_bag(tmp_path):
    return write_bag(tmp_path / "bag", [("/note", STRING_TYPE, 1, FIRST_MESSAGE_DATA)])


@pytest.fixture
def status_bag(tmp_path):
    messages = [(topic, STRING_TYPE, 1, encode_string_cdr("{}")) for topic in ("/a/policy/status", "/policy/step")]
    return write_bag(tmp_path / "bag", messages)


def test_rosbags_decodes_resumed_bag_with_embedded_schemas(tmp_path):
    images = [
        ("/tactile/counts", IMAGE_TYPE, 5 + index, encode_image_cdr(index, np.arange(56) + index)) for index in range(3)
    ]
    write_bag(tmp_path / "bag", images[:2])
    write_bag(tmp_path / "bag", [images[2], ("/note", STRING_TYPE, 9, encode_string_cdr("resumed"))], append=True)

    with AnyReader([tmp_path / "bag"]) as reader:
        assert (reader.message_count, reader.start_time, len(reader.topics)) == (4, 5, 2)
        *frames, note = (reader.deserialize(data, connection.msgtype) for connection, _, data in reader.messages())
    assert [frame.data.view("<u2")[55] for frame in frames] == [55, 56, 57]
    assert note.data == "resumed"


def test_existing_bag_is_not_overwritten(existing_bag):
    with pytest.raises(OutputExistsError):
        BagWriter(existing_bag)
    assert read_payloads(existing_bag) == [FIRST_MESSAGE_DATA]


def test_append_rejects_directory_that_is_not_a_bag(existing_bag):
    with pytest.raises(FileFormatError):
        BagWriter(existing_bag.parent, append=True)
    assert read_payloads(existing_bag) == [FIRST_MESSAGE_DATA]


def test_non_standard_type_is_rejected(existing_bag):
    with BagWriter(existing_bag, append=True) as writer, pytest.raises(InvalidArgumentError, match="lab/msg/Custom"):
        writer.write("/custom", "lab/msg/Custom", 2, b"")
    assert read_payloads(existing_bag) == [FIRST_MESSAGE_DATA]


def test_killed_recording_has_all_messages_and_can_be_resumed(tmp_path):
    directory = tmp_path / "bag"
    command = build_recorder_command(directory, max_file_bytes=2**30, message_count=50)
    with subprocess.Popen(command, stdout=subprocess.PIPE) as recorder:
        try:
            recorder.stdout.readline()
            # No further message is written, so only the periodic sync can flush the last ones.
            wait_until(lambda: len(read_payloads(directory)) == 50)
        finally:
            recorder.kill()

    write_bag(directory, [("/note", STRING_TYPE, 50, encode_string_cdr("resumed"))], append=True)
    bag = Bag(directory)
    assert [log_ns for _, log_ns, _ in bag] == list(range(51))
    assert bag.warnings == []
    assert_readable_by_other_libraries(directory, message_count=51)
    metadata = yaml.safe_load((directory / "metadata.yaml").read_text())
    assert metadata["rosbag2_bagfile_information"]["message_count"] == 51


def test_full_disk_raises_and_leaves_readable_bag(tmp_path):
    command = build_recorder_command(tmp_path / "bag", max_file_bytes=700_000, message_count=5000)
    recorder = subprocess.run(command, capture_output=True, text=True, timeout=50)
    assert f"{FileAccessError.__name__}: " in recorder.stderr
    assert os.strerror(errno.EFBIG) in recorder.stderr

    log_times_ns = [log_ns for _, log_ns, _ in Bag(tmp_path / "bag")]
    assert log_times_ns == list(range(len(log_times_ns)))
    assert len(log_times_ns) > 700 - 500  # The file has room for 700 messages, and at most 500 are written per second.


def test_metadata_marks_only_status_topics_as_latched(status_bag):
    with AnyReader([status_bag]) as reader:
        profiles = {connection.topic: connection.ext.offered_qos_profiles for connection in reader.connections}
    (status_profile,) = profiles["/a/policy/status"]
    assert (status_profile.reliability.name, status_profile.durability.name) == ("RELIABLE", "TRANSIENT_LOCAL")
    assert profiles["/policy/step"] == []


def test_mcap_channel_marks_status_topic_as_latched(status_bag):
    with (status_bag / "bag_0.mcap").open("rb") as file:
        channels = make_reader(file).get_summary().channels.values()
    profiles = {channel.topic: channel.metadata["offered_qos_profiles"] for channel in channels}
    transient_local = 1
    assert yaml.safe_load(profiles["/a/policy/status"])[0]["durability"] == transient_local


def test_latched_topics_are_readable_by_other_libraries_before_and_after_append(tmp_path):
    directory = write_bag(tmp_path / "bag", LATCHED_MESSAGES)
    assert_readable_by_other_libraries(directory, message_count=3)
    write_bag(directory, [], append=True)
    write_bag(directory, LATCHED_MESSAGES, append=True)
    assert_readable_by_other_libraries(directory, message_count=6)


def test_append_to_released_bag_makes_its_latched_topics_readable(tmp_path):
    directory = shutil.copytree(RELEASED_BAG, tmp_path / "bag")
    released_count = len(read_payloads(directory))
    write_bag(directory, LATCHED_MESSAGES, append=True)
    assert_readable_by_other_libraries(directory, message_count=released_count + 3)


def test_append_repairs_file_that_was_killed_before_its_first_message(existing_bag):
    (existing_bag / "bag_1.mcap").touch()
    write_bag(existing_bag, LATCHED_MESSAGES, append=True)
    assert_readable_by_other_libraries(existing_bag, message_count=4)


def test_append_to_bag_in_use_is_rejected(tmp_path):
    with BagWriter(tmp_path / "bag") as writer:
        with pytest.raises(FileAccessError):
            BagWriter(tmp_path / "bag", append=True)
        writer.write("/note", STRING_TYPE, 1, FIRST_MESSAGE_DATA)
    assert read_payloads(tmp_path / "bag") == [FIRST_MESSAGE_DATA]
