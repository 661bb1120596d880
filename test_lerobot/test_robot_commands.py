"""`taxel-lerobot-record` and `taxel-lerobot-run`, with LeRobot's SO-101 drivers on emulated servos and one pad."""

import gc
import json
import os
import shutil
import signal
import subprocess
import sys
import threading
import time
from contextlib import closing, contextmanager
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pytest
from emulated_arm import CENTRE_TICKS, JOINT_NAMES, ServoBusEmulator
from lerobot.datasets import LeRobotDataset
from synthetic_episodes import ACTION_NAMES, CAMERA_KEY, PAD_KEY, make_heat_map
from tiny_policies import MODEL_SUBDIRECTORY, train_policy

from lerobot_policy_taxel.commands import record_main, run_main
from lerobot_policy_taxel.robot.arm import RAMP_DURATION_S
from lerobot_policy_taxel.robot.pads import HeatMapReader, PadsConfig, normalize_by_frame_peak
from taxel_core.calibration import Calibration
from taxel_core.config.resources import get_emulated_calibration_path
from taxel_core.policy.imitation import STATE_KEY
from taxel_devices.tactile.flexitac.emulator import RealtimeFlexitacEmulator

pytestmark = pytest.mark.wall_clock

CAMERAS_ARGUMENT = "--robot.cameras={top: {type: grey, width: 64, height: 64, fps: 30}}"
PAN_TICKS = 512  # 45°.
FPS = 20


class EmulatedHardware:
    """A leader arm, a follower arm and a pad.

    The leader is rotated towards `side`. After the follower's first goal, the pad has a contact on that side.

    Attributes:
        side: -1 for left, or 1 for right.
        scheduled_events: Functions to call once, by the number of goals that the follower has received.
    """

    def __init__(self, directory):
        gc.disable()  # A full garbage collection would make the servos' responses time out.
        self._directory = directory
        self._is_pad_connected = True
        self.side = 1
        self.scheduled_events = {}
        self.pad = RealtimeFlexitacEmulator()
        self.leader = ServoBusEmulator()
        self.follower = ServoBusEmulator()
        self.follower.on_update = self._update_scene
        self._common_arguments = [
            *self.follower.create_arguments("robot", directory),
            f"--pads.ports=[{self.pad.ports[0]}]",
        ]

    def _update_scene(self):
        goal_count = len(self.follower.goal_history)
        self.pad.set_forces(make_heat_map(self.side, 0.5 if goal_count else 0.0))
        self.leader.positions_ticks[0] = CENTRE_TICKS + self.side * PAN_TICKS
        for due_goal_count in list(self.scheduled_events):
            if due_goal_count <= goal_count:
                self.scheduled_events.pop(due_goal_count)()

    def create_record_arguments(self, root, *extra_arguments):
        return [
            *self._common_arguments,
            *self.leader.create_arguments("teleop", self._directory),
            f"--dataset.root={root}",
            "--dataset.single_task=yield",
            f"--dataset.fps={FPS}",
            "--dataset.episode_time_s=1",
            "--dataset.reset_time_s=0.1",
            "--dataset.num_episodes=1",
            *extra_arguments,
        ]

    def record_dataset(self, root, *extra_arguments):
        """Run `taxel-lerobot-record` in this process, and return its exit status."""
        arguments = self.create_record_arguments(root, CAMERAS_ARGUMENT, *extra_arguments)
        with patch.object(sys, "argv", ["record", *arguments]):
            return record_main()

    def run_policy(self, checkpoint_path, *extra_arguments):
        """Run `taxel-lerobot-run` in this process, and return its exit status."""
        arguments = [*self._common_arguments, CAMERAS_ARGUMENT, f"--checkpoint={checkpoint_path}", "--duration=2"]
        with patch.object(sys, "argv", ["run", *arguments, *extra_arguments]):
            return run_main()

    def swap_side(self):
        self.side = -self.side

    def release_contact(self):
        """Clear the goal history, and wait until the pad is unloaded."""
        self.follower.goal_history.clear()
        time.sleep(0.1)

    def disconnect_pad(self):
        if self._is_pad_connected:
            self._is_pad_connected = False
            self.pad.close()

    def close(self):
        self.follower.close()
        self.leader.close()
        self.disconnect_pad()
        gc.enable()


@pytest.fixture
def hardware(tmp_path):
    with closing(EmulatedHardware(tmp_path)) as emulated_hardware:
        yield emulated_hardware


@pytest.fixture(scope="module")
def recorded_root(tmp_path_factory):
    """A dataset of two recording sessions.

    In each, the contact changes sides. Until the follower has moved, only the tactile data then predicts the action.
    """
    directory = tmp_path_factory.mktemp("so101")
    with closing(EmulatedHardware(directory)) as hardware:
        for extra_arguments in ([], ["--resume=true", "--relax=true"]):
            hardware.release_contact()
            hardware.scheduled_events[round(RAMP_DURATION_S * FPS) + 6] = hardware.swap_side
            assert hardware.record_dataset(directory / "data", *extra_arguments) == 0
        assert not hardware.follower.torque_enabled.any()
    return directory / "data"


@pytest.fixture(scope="module")
def checkpoint_path(recorded_root, tiny_options):
    options = tiny_options["act"] | {"use_vae": False, "cosine_decay": True, "optimizer_lr": 1e-2}
    return train_policy(recorded_root, recorded_root.with_name("run"), 120, options)


def test_recording_has_leflexitac_layout(recorded_root):
    dataset = LeRobotDataset("local/so101", recorded_root)
    assert dataset.num_episodes == 2
    assert dataset.fps == FPS
    assert dataset.features["action"]["names"] == [f"{joint}.pos" for joint in JOINT_NAMES]
    assert dataset.features[PAD_KEY]["shape"] == (12, 32)
    assert dataset.features[CAMERA_KEY]["dtype"] == "video"


@pytest.mark.parametrize(("episode_index", "side"), [(0, 1), (1, -1)])
def test_recording_contains_image_heat_map_and_joint_positions(recorded_root, episode_index, side):
    dataset = LeRobotDataset("local/so101", recorded_root)
    frame = dataset[dataset.meta.episodes[episode_index]["dataset_from_index"]]
    assert frame["task"] == "yield"
    assert frame[CAMERA_KEY].numpy() == pytest.approx(0.5, abs=0.03)
    assert frame[PAD_KEY].numpy() == pytest.approx(make_heat_map(side, 0.5), abs=0.06)
    assert frame["action"].tolist() == pytest.approx([45 * side, 0, 0, 0, 0, 50], abs=0.2)
    assert frame[STATE_KEY][0] == pytest.approx(45 * side, abs=1)


@pytest.mark.parametrize(("side", "speed"), [(-1, 1), (1, 2)])
def test_trained_policy_ramps_arm_towards_contact(hardware, checkpoint_path, side, speed):
    hardware.side = side
    assert hardware.run_policy(checkpoint_path, f"--speed={speed}") == 0
    goals_ticks = np.array(hardware.follower.goal_history) - CENTRE_TICKS
    assert np.abs(goals_ticks[0]).max() <= 2
    assert np.abs(goals_ticks[:, 1:]).max() <= 2
    assert np.median(goals_ticks[-10:, 0]) == pytest.approx(side * PAN_TICKS, rel=0.5)
    assert hardware.follower.torque_enabled.all()


def test_pad_disconnection_ends_run_with_torque_enabled(hardware, checkpoint_path, capsys):
    hardware.scheduled_events[10] = hardware.disconnect_pad
    assert hardware.run_policy(checkpoint_path, "--relax=true", "--duration=20") == 1
    assert hardware.pad.ports[0] in capsys.readouterr().err.splitlines()[-1]
    assert 10 <= len(hardware.follower.goal_history) <= 14
    assert hardware.follower.torque_enabled.all()


@pytest.mark.parametrize(
    ("argument", "expected_in_error"),
    [
        ("--robot.use_degrees=false", "use_degrees=True"),
        (CAMERAS_ARGUMENT.replace("top", "wrist"), CAMERA_KEY),
        ("--pads.calibration=pad.yaml", "calibrated_pads=False"),
        ("--pads.ports=[a,b]", "--pads.ports"),
        ("--leflexitac=true", "--leflexitac"),
        ("--mask=G", "gated"),
        ("--speed=5", "(0, 4]"),
    ],
)
def test_invalid_run_is_rejected_before_arm_connects(hardware, checkpoint_path, argument, expected_in_error, capsys):
    assert hardware.run_policy(checkpoint_path, argument) == 1
    assert expected_in_error in capsys.readouterr().err.splitlines()[-1]
    assert not hardware.follower.torque_enabled.any()


def test_policy_with_other_joint_names_is_rejected(hardware, train_cached, capsys):
    assert hardware.run_policy(train_cached("act", tactile_encoder="gated", bspline=True)) == 1
    assert str(ACTION_NAMES) in capsys.readouterr().err.splitlines()[-1]


def test_policy_without_metadata_requires_leflexitac_option(hardware, checkpoint_path, tmp_path, capsys):
    model_directory = shutil.copytree(checkpoint_path / MODEL_SUBDIRECTORY, tmp_path / "model")
    config_path = model_directory / "config.json"
    config_path.write_text(json.dumps(json.loads(config_path.read_text()) | {"metadata_json": "{}"}))

    assert hardware.run_policy(model_directory) == 1
    assert "--leflexitac=true" in capsys.readouterr().err
    assert hardware.run_policy(model_directory, "--leflexitac=true", "--duration=1") == 0
    assert hardware.follower.goal_history


def test_leflexitac_normalization_thresholds_clips_and_divides_by_peak():
    counts = np.array([[[-3, 25, 40]], [[25, 50, 75]], [[50, 125, 200]]])
    assert normalize_by_frame_peak(counts)[:, 0].tolist() == [[0, 0, 0.5], [0, 0.5, 1], [0.25, 1, 1]]


@pytest.mark.parametrize(("leflexitac", "expected_right_peak"), [(False, 0.12), (True, 0)])
def test_two_calibrated_pads_are_left_and_right_features(leflexitac, expected_right_peak):
    calibration_path = get_emulated_calibration_path("flexitac")
    with closing(RealtimeFlexitacEmulator(Calibration.load(calibration_path))) as emulator:
        config = PadsConfig(ports=emulator.ports, calibration=calibration_path)
        with closing(HeatMapReader(config, config.get_feature_keys(), leflexitac=leflexitac)) as reader:
            emulator.set_forces(np.array([make_heat_map(1, 2), make_heat_map(1, 0.12)]))
            time.sleep(0.4)
            heat_maps = reader.read()
    assert heat_maps["observation.tactile.left"].max() == pytest.approx(1, abs=0.05)
    assert heat_maps["observation.tactile.right"].max() == pytest.approx(expected_right_peak, abs=0.04)


def test_existing_recording_is_not_overwritten(hardware, recorded_root, capsys):
    assert hardware.record_dataset(recorded_root) == 1
    assert str(recorded_root) in capsys.readouterr().err.splitlines()[-1]
    assert not hardware.follower.torque_enabled.any()


@pytest.mark.parametrize(
    ("arguments", "expected_in_error"),
    [
        (["--resume=true", "--robot.use_degrees=false", "--teleop.use_degrees=false"], "metadata"),
        (["--robot.use_degrees=false"], "--teleop.use_degrees"),
    ],
    ids=["dataset", "teleoperator"],
)
def test_recording_with_mismatched_angle_units_is_rejected(
    hardware, recorded_root, arguments, expected_in_error, capsys
):
    assert hardware.record_dataset(recorded_root, *arguments) == 1
    assert expected_in_error in capsys.readouterr().err.splitlines()[-1]
    assert not hardware.follower.torque_enabled.any()


def test_fault_in_first_episode_removes_dataset_directory(hardware, tmp_path):
    hardware.scheduled_events[30] = hardware.disconnect_pad
    assert hardware.record_dataset(tmp_path / "data", "--dataset.episode_time_s=20") == 1
    assert not (tmp_path / "data").exists()
    assert hardware.follower.torque_enabled.all()


@contextmanager
def kill_after_timeout(process, timeout_s):
    timer = threading.Timer(timeout_s, process.kill)
    timer.start()
    try:
        yield
    finally:
        timer.cancel()


def wait_for_log_message(process, text):
    assert any(text in line for line in process.stderr)


def test_installed_command_handles_keys_and_keeps_saved_episodes_on_sigterm(hardware, tmp_path):
    root = tmp_path / "data"
    arguments = hardware.create_record_arguments(root, "--dataset.num_episodes=5", "--dataset.episode_time_s=60")
    command = [Path(sys.executable).with_name("taxel-lerobot-record"), *arguments]
    keyboard_fd, terminal_fd = os.openpty()
    with (
        subprocess.Popen(command, stdin=terminal_fd, stderr=subprocess.PIPE, text=True) as process,
        kill_after_timeout(process, timeout_s=120),
    ):
        # "r" discards the first attempt. "n" ends the second, which has the contact on the other side.
        for key in (b"r", b"n"):
            wait_for_log_message(process, "Recording episode 1")
            time.sleep(0.4)
            os.write(keyboard_fd, key)
            hardware.side = -1
        wait_for_log_message(process, "Recording episode 2")
        time.sleep(0.3)
        process.send_signal(signal.SIGTERM)
        assert process.wait() == 0

    dataset = LeRobotDataset("local/so101", root)
    assert dataset.num_episodes == 1
    assert dataset[0]["action"][0] == pytest.approx(-45, abs=0.2)
    assert hardware.follower.torque_enabled.all()
