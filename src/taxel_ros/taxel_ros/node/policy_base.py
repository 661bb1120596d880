"""The parts of the node `policy` that do not depend on the policy type: inputs, commands, services and status."""

import time
from abc import ABC, abstractmethod
from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np
from geometry_msgs.msg import TwistStamped, WrenchStamped
from rclpy.serialization import deserialize_message
from sensor_msgs.msg import Image, JointState
from std_msgs.msg import String

from taxel_core import poses
from taxel_core.config.parsing import parse_pose
from taxel_core.faults import Fault
from taxel_core.gripper_geometry import to_knuckle_rad
from taxel_core.runtime.supervisor import Supervisor
from taxel_core.status import (
    ArmStatus,
    Device,
    GripperStatus,
    PolicyStatus,
    PolicyStep,
    RecorderStatus,
    RunState,
    TactileStatus,
)
from taxel_core.timing import SAMPLE_PERIOD_NS
from taxel_ros.node.base import TaxelNode
from taxel_ros.node.diagnostics import HealthReport
from taxel_ros.node.duplicate_detection import DuplicateDetector
from taxel_ros.node.grip_subscriptions import subscribe_finger_position
from taxel_ros.node.settings import PolicyBaseParameters
from taxel_ros.node.tick_scheduler import TickScheduler
from taxel_ros.node.triggers import create_trigger_service
from taxel_ros.transport import messages, qos, topics
from taxel_ros.transport.latched import RecordPublisher, subscribe_record
from taxel_ros.transport.lockstep import is_stream_ready
from taxel_ros.transport.readiness import encode_readiness

_MONITOR_PERIOD_S = 0.02
_SINGLE_PUBLISHER_TOPICS = (topics.GRIPPER_COMMAND, topics.GRIPPER_JOINTS, topics.FORCE, topics.ARM_COMMAND)


def parse_target_pose(settings: PolicyBaseParameters) -> np.ndarray | None:
    """Return `target_pose` as a transform, shape (4, 4), or None if it is empty."""
    if not settings.target_pose:
        return None
    return poses.from_vector(parse_pose(settings.target_pose, "target_pose"))


class PolicyNodeBase[SettingsT: PolicyBaseParameters, RunnerT: Supervisor](TaxelNode[SettingsT], ABC):
    """Connects a runner to the graph. A subclass sets `runner` and then calls `connect_runner`.

    Args:
        defaults: The default settings.
        tactile_topics: The message type of each topic that a policy step needs. A step uses messages of one stamp.
        response_topic: The one of these topics that carries the response r, which the runner checks at the start.
    """

    runner: RunnerT

    def __init__(self, defaults: SettingsT, tactile_topics: Mapping[str, type], response_topic: str) -> None:
        super().__init__("policy", defaults)
        self.scheduler = TickScheduler(
            self, self._monitor_run, period_s=_MONITOR_PERIOD_S, is_input_ready=self.is_input_ready
        )
        self._tactile_topics = tactile_topics
        self._response_topic = response_topic
        self._last_stamps_ns = dict.fromkeys(tactile_topics, 0)
        self._last_messages: dict[str, bytes] = {}
        self._partial_samples: dict[int, dict[str, bytes]] = {}  # Candidates for the next step, by stamp and topic.
        self._step_count = 0  # Since the last diagnostics, like the maximum duration.
        self._max_step_duration_s = 0.0

        self._gripper_publisher = self.create_publisher(JointState, topics.GRIPPER_COMMAND, qos.PUBLISH)
        if self.settings.has_arm:
            self._arm_publisher = self.create_publisher(TwistStamped, topics.ARM_COMMAND, qos.PUBLISH)
        self._step_publisher = self.create_publisher(String, topics.POLICY_STEP, qos.PUBLISH)
        # Created last, so that a client which receives a status has also discovered the other publishers.
        self._status_publisher = RecordPublisher[PolicyStatus](self, topics.POLICY_STATUS)

    @abstractmethod
    def run_step(self, stamp_ns: int, sample: Mapping[str, Any]) -> None:
        """Run one policy step on `sample`, which holds the message of each tactile topic with this stamp."""

    def on_run_started(self) -> None:
        """Discard any state of the previous run."""

    def connect_runner(self) -> None:
        """Subscribe to the runner's inputs, create the services `start` and `stop`, and publish the first status."""
        robot_state = self.runner.robot_state
        self._duplicate_detector = DuplicateDetector(self, _SINGLE_PUBLISHER_TOPICS)
        for topic, message_type in self._tactile_topics.items():
            self.create_subscription(message_type, topic, partial(self._on_tactile, topic), qos.SUBSCRIBE, raw=True)
        subscribe_finger_position(self, robot_state.update_gripper_position)
        subscribe_record(self, topics.TACTILE_STATUS, TactileStatus, robot_state.set_tactile_status)
        subscribe_record(self, topics.GRIPPER_STATUS, GripperStatus, robot_state.set_gripper_status)
        if self.settings.recorded:
            robot_state.set_recorder_status(RecorderStatus())
            subscribe_record(self, topics.RECORDER_STATUS, RecorderStatus, robot_state.set_recorder_status)
        if robot_state.arm_status is not None:
            subscribe_record(self, topics.ARM_STATUS, ArmStatus, robot_state.set_arm_status)
            messages.subscribe_pose(self, topics.ARM_TARGET, robot_state.target_poses.add)
            messages.subscribe_pose(self, topics.ARM_POSE, self._on_tool_pose)
            self.create_subscription(WrenchStamped, topics.ARM_WRENCH, self._on_wrench, qos.SUBSCRIBE, raw=True)
        create_trigger_service(self, "start", self._start_run)
        create_trigger_service(self, "stop", self._stop_run)
        self.publish_status()

    def is_input_ready(self, now_ns: int) -> bool:
        """Return whether all input data of the lockstep tick at `now_ns` has arrived."""
        return is_stream_ready(min(self._last_stamps_ns.values()), now_ns, SAMPLE_PERIOD_NS)

    def publish_commands(self, step: PolicyStep | None) -> None:
        """Publish the gripper command, the arm command and the record of `step`, unless it is None."""
        if step is None:
            return
        run_name = self.runner.status.run
        if Device.GRIPPER in self.runner.commanded_devices:
            angle_rad = to_knuckle_rad(step.setpoint_ticks)
            command = messages.make_knuckle_message(step.stamp_ns, angle_rad, run_name)
            command.effort = [float(step.target_force_n)]  # The gripper node bounds the force by it, unless it is 0.
            self._gripper_publisher.publish(command)
        if step.twist is not None:
            self._arm_publisher.publish(messages.make_twist_message(step.stamp_ns, step.twist, run_name))
        if self._step_publisher.get_subscription_count():
            self._step_publisher.publish(String(data=step.to_json()))

    def publish_status(self) -> None:
        """Publish the runner's status if it has changed, and log a new state or run."""
        status = self.runner.status
        previous = self._status_publisher.last_record
        if not self._status_publisher.publish(status):
            return
        if previous is None or status.state != previous.state or status.run != previous.run:
            self.get_logger().info(f"{status.state}: {status.cause}" if status.cause else str(status.state))

    def collect_diagnostics(self) -> HealthReport:
        status = self.runner.status
        now = self.scheduler.get_instant()
        values = {
            "state": status.state,
            "mask": self.runner.mask,
            "steps_hz": self._step_count,
            "slowest_step_ms": 1000 * self._max_step_duration_s,
            "touch_age_ms": (now.ros_ns - min(self._last_stamps_ns.values())) / messages.NS_PER_MS,
            **encode_readiness(self.runner.find_start_fault(now)),
        }
        self._step_count = 0
        self._max_step_duration_s = 0.0
        has_failed = status.state in (RunState.FAULT, RunState.DROPPED)
        return HealthReport(error_message=status.cause if has_failed else None, values=values)

    def close(self) -> None:
        self.runner.end_run(RunState.STOPPED, "the node was shut down")
        self.publish_status()

    def _start_run(self) -> str:
        now = self.scheduler.get_instant()
        message = self.runner.start(now, self._find_graph_fault(), self._decode_last_response())
        self.on_run_started()
        self._partial_samples = {}
        self.publish_status()
        return message

    def _stop_run(self) -> str:
        self.runner.stop()
        self.publish_status()
        return "stopped; the grip is kept"

    def _decode_last_response(self) -> np.ndarray:
        """Return the latest response, or an empty array if none has been received."""
        serialized = self._last_messages.get(self._response_topic)
        image = None if serialized is None else deserialize_message(serialized, Image)
        return messages.decode_float_grid(image)

    def _find_graph_fault(self) -> Fault | None:
        return self.scheduler.find_simulator_fault() or self._duplicate_detector.find_fault()

    def _monitor_run(self) -> None:
        if self.runner.is_running:
            self.runner.monitor(self.scheduler.get_instant(), self._find_graph_fault())
        self.publish_status()

    def _on_tool_pose(self, stamp_ns: int, pose: messages.PoseValues) -> None:
        self.runner.robot_state.update_tool_pose(stamp_ns, pose, time.monotonic())

    def _on_wrench(self, serialized: bytes) -> None:
        wrench = messages.read_doubles(serialized, messages.WRENCH_VALUE_COUNT)
        self.runner.robot_state.wrenches.add(messages.read_stamp_ns(serialized), wrench)

    def _on_tactile(self, topic: str, serialized: bytes) -> None:
        runner = self.runner
        stamp_ns = messages.read_stamp_ns(serialized)
        self._last_stamps_ns[topic] = stamp_ns
        self._last_messages[topic] = serialized
        if stamp_ns == min(self._last_stamps_ns.values()):  # Every tactile topic has reached this stamp.
            runner.robot_state.update_tactile_stamp(stamp_ns, time.monotonic())
        if runner.due_ns is not None and stamp_ns >= runner.due_ns:
            sample = self._partial_samples.setdefault(stamp_ns, {})
            sample[topic] = serialized
            if len(sample) == len(self._tactile_topics):
                self._partial_samples.clear()
                self._process_sample(stamp_ns, sample)
        self.scheduler.run_pending_tick()

    def _process_sample(self, stamp_ns: int, serialized_sample: Mapping[str, bytes]) -> None:
        start_s = time.monotonic()
        sample: dict[str, Any] = {
            topic: deserialize_message(serialized, self._tactile_topics[topic])
            for topic, serialized in serialized_sample.items()
        }
        self.run_step(stamp_ns, sample)
        self._step_count += 1
        self._max_step_duration_s = max(self._max_step_duration_s, time.monotonic() - start_s)
        self.publish_status()
