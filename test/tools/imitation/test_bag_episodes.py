"""Recording of teleoperated episodes and policy runs, and their conversion to demonstrations."""

import re
import subprocess
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from geometry_msgs.msg import TwistStamped
from sensor_msgs.msg import JointState

from support.graph import TAXEL_COMMAND, wait_for_graph
from support.synthetic import STRING_TYPE, encode_string_cdr, write_bag
from taxel_core import poses
from taxel_core.errors import FileFormatError, InvalidArgumentError
from taxel_core.gripper_geometry import to_knuckle_rad
from taxel_core.policy.dataset_metadata import DatasetMetadata
from taxel_core.policy.imitation import ACTION_KEY
from taxel_core.status import RunState
from taxel_core.timing import POLICY_PERIOD_S
from taxel_ros.client import GraphClient
from taxel_ros.sim.session import start_simulation
from taxel_ros.transport import messages, qos, topics
from taxel_tools.bags.reader import Bag
from taxel_tools.bags.writer import BagWriter
from taxel_tools.cli import main
from taxel_tools.imitation.bag_episodes import EpisodeReader
from taxel_tools.imitation.episode_streams import SkipReason
from taxel_tools.imitation.recorder import EpisodeRecorder

IMAGE_SIZE_PX = 32


def read_episodes(bag_directory):
    """Return the demonstrations of a bag, and the reports of the skipped data."""
    skipped = []
    demonstrations = list(EpisodeReader(IMAGE_SIZE_PX, skipped.append).read_demonstrations(Bag(bag_directory)))
    return demonstrations, skipped


def start_recorder(session, bag_directory, *options):
    """Start `taxel episodes`, and return its process when it waits for the first episode."""
    command = [*TAXEL_COMMAND, "episodes", bag_directory, *options]
    process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
    wait_for_graph(session.client, lambda: bag_directory.exists() or process.poll() is not None)
    assert "Episode 1" in process.stdout.readline()
    return process


def send_line(process, line):
    """Write one line to a process, and return the next line of its output."""
    print(line, file=process.stdin, flush=True)
    return process.stdout.readline()


@pytest.fixture(scope="module")
def session():
    with start_simulation(task="alignment") as simulation:
        simulation.client.set("sim_bridge", gripped=True)
        yield simulation


@pytest.fixture(scope="module")
def recorded_run(session, tmp_path_factory):
    """The bag and the steps of one successful policy run."""
    bag_directory = tmp_path_factory.mktemp("episodes") / "run"
    session.reset_episode(1)
    with start_recorder(session, bag_directory, "--runs", "--count", "1") as process:
        assert session.client.run_policy(6) == RunState.SUCCEEDED
        assert process.wait(30) == 0
    return bag_directory, list(session.steps)


def test_demonstration_of_policy_run_matches_its_steps(recorded_run):
    bag_directory, steps = recorded_run
    (demonstration,), skipped = read_episodes(bag_directory)
    assert skipped == []
    assert demonstration.samples.images["front"].shape[1:] == (IMAGE_SIZE_PX, IMAGE_SIZE_PX, 3)

    step_count = len(steps) - 1
    observed_response = np.reshape([step.observation["force"] for step in steps], (len(steps), -1))
    matches_first_step = (demonstration.samples.response == observed_response[0].astype(np.float32)).all(axis=1)
    start_index = int(np.flatnonzero(matches_first_step)[0])
    run_slice = slice(start_index, start_index + step_count)
    assert demonstration.samples.response[run_slice] == pytest.approx(observed_response[:step_count])

    target_poses = demonstration.target_poses[run_slice]
    displacements = poses.compute_displacement(target_poses[:-1], target_poses[1:])
    twists = np.array([step.twist for step in steps[1:step_count]])
    assert displacements == pytest.approx(twists * POLICY_PERIOD_S, abs=1e-5)


def test_teleoperated_episode_is_saved_or_discarded_by_keyboard_and_may_release_object(session, tmp_path):
    client = session.client
    twist_publisher = client.node.create_publisher(TwistStamped, topics.ARM_COMMAND, qos.PUBLISH)
    gripper_publisher = client.node.create_publisher(JointState, topics.GRIPPER_COMMAND, qos.PUBLISH)
    session.reset_episode(1)
    with start_recorder(session, tmp_path / "bag", "--camera", "side=camera/front", "--count", "1") as process:
        wait_for_graph(client, lambda: gripper_publisher.get_subscription_count() == 2, timeout_s=30)
        assert "Recording" in send_line(process, "")
        assert "Discarded" in send_line(process, "D")
        process.stdout.readline()

        send_line(process, "")
        client.sleep(0.2)
        for step_index in range(16):
            upward_twist = [0.0, 0.0, 0.01, 0.0, 0.0, 0.0]
            twist_publisher.publish(messages.make_twist_message(client.get_time_ns(), upward_twist, ""))
            if step_index >= 6:
                gripper_publisher.publish(messages.make_knuckle_message(client.get_time_ns(), to_knuckle_rad(100)))
            client.sleep(0.1)
        client.sleep(0.4)
        assert "Saved" in send_line(process, "")
        assert process.wait(30) == 0
    client.node.destroy_publisher(twist_publisher)
    client.node.destroy_publisher(gripper_publisher)

    (demonstration,), _ = read_episodes(tmp_path / "bag")
    metadata = DatasetMetadata("lift")
    actions = metadata.add_demonstration(demonstration)[ACTION_KEY]
    assert actions[-1, :6] == pytest.approx([0, 0, 0.16, 0, 0, 0], abs=0.011)
    assert (demonstration.setpoint_ticks == 100).sum() in (10, 11)
    assert metadata.releases_object is True
    assert list(demonstration.samples.images) == ["side"]


@pytest.mark.usefixtures("session")
def test_no_bag_is_created_without_camera_images(tmp_path, capsys, monkeypatch):
    monkeypatch.setattr("taxel_tools.imitation.recorder._STARTUP_TIMEOUT_S", 1.0)
    assert main(["episodes", str(tmp_path / "bag"), "--camera", "top=/no/camera"]) == 1
    assert "/no/camera" in capsys.readouterr().err
    assert not (tmp_path / "bag").exists()


def test_camera_with_unsupported_encoding_is_rejected_before_recording(session):
    def create_recorder():
        with GraphClient() as client:
            EpisodeRecorder(client, {"depth": topics.COUNTS}, needs_policy=False)

    with ThreadPoolExecutor(1) as pool:
        future = pool.submit(create_recorder)
        wait_for_graph(session.client, future.done)
    assert isinstance(future.exception(), InvalidArgumentError)


@pytest.mark.parametrize(
    ("topic_name", "dropped_indices", "reason", "message_pattern"),
    [
        ("/camera/front", range(10, 19), SkipReason.STALE_DATA, "camera/front.*250 ms"),
        ("/tactile/response", range(10**9), SkipReason.MISSING_TOPIC, "tactile/response"),
        ("/episode/mark", [1], SkipReason.NO_END_MARK, ""),
    ],
)
def test_incomplete_episode_is_skipped_and_next_one_is_read(
    recorded_run, tmp_path, topic_name, dropped_indices, reason, message_pattern
):
    source_directory, _ = recorded_run
    bag_messages = list(Bag(source_directory))
    message_counts = Counter()
    with BagWriter(tmp_path / "bag") as writer:
        for topic, log_ns, data in bag_messages:
            is_dropped = topic.name == topic_name and message_counts[topic] in dropped_indices
            message_counts[topic] += 1
            if not is_dropped:
                writer.write(topic.name, topic.type, log_ns, data)
        for topic, log_ns, data in bag_messages:
            writer.write(topic.name, topic.type, log_ns, data)

    demonstrations, (skipped,) = read_episodes(tmp_path / "bag")
    assert len(demonstrations) == 1
    assert (skipped.episode_number, skipped.reason) == (1, reason)
    assert re.search(f"episode 1 .*{message_pattern}", str(skipped))


def test_bag_without_episodes_is_rejected(tmp_path):
    bag_directory = write_bag(tmp_path / "bag", [("/chatter", STRING_TYPE, 0, encode_string_cdr(""))])
    with pytest.raises(FileFormatError, match="taxel episodes"):
        read_episodes(bag_directory)
