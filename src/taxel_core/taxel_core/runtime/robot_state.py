"""The data that the `policy` node has received from the pads, the gripper, the arm and the cameras."""

from collections.abc import Callable, Iterable, Sequence

import numpy as np

from taxel_core import poses
from taxel_core.faults import Fault, FaultCode
from taxel_core.gripper_geometry import compute_pads_centre_pose
from taxel_core.policy.cameras import MAX_IMAGE_AGE_S, ImageMessage
from taxel_core.status import ArmStatus, Device, GripperState, GripperStatus, RecorderStatus, TactileStatus
from taxel_core.timing import MAX_AGE_S, Instant, StampedBuffer, StreamMonitor, to_ns
from taxel_core.verification.measurement import HandMeasurement

PoseValues = tuple[float, ...]  # A position and a quaternion.
ImageLoader = Callable[[], ImageMessage]

_READY_GRIPPER_STATES = (GripperState.IDLE, GripperState.FAULT, GripperState.GRIPPING, GripperState.FOLLOWING)


class RobotState:
    """The latest statuses and recent samples of each stream, with checks that they are valid and fresh.

    Args:
        steady_timeout_s: The longest time without a message on any stream, on the steady clock.
        has_arm: Whether the graph has an arm.
        cameras: The names of the cameras that the policy uses.

    Attributes:
        arm_status: None if there is no arm.
        recorder_status: None if runs need not be recorded.
        tactile_stamp_ns: The stamp of the latest complete tactile sample.
        target_poses: The arm's admittance targets, which the node adds directly.
        wrenches: The wrist wrenches of `arm/wrench`, which the node adds directly.
    """

    def __init__(self, steady_timeout_s: float, *, has_arm: bool = False, cameras: Iterable[str] = ()) -> None:
        self.tactile_status = TactileStatus()
        self.gripper_status = GripperStatus()
        self.arm_status = ArmStatus() if has_arm else None
        self.recorder_status: RecorderStatus | None = None

        self.tactile_stamp_ns = 0
        self.position_ticks: StampedBuffer[int] = StampedBuffer()
        self.tool_poses: StampedBuffer[PoseValues] = StampedBuffer()
        self.target_poses: StampedBuffer[PoseValues] = StampedBuffer()
        self.wrenches: StampedBuffer[Sequence[float]] = StampedBuffer()
        self.images: dict[str, StampedBuffer[ImageLoader]] = {name: StampedBuffer() for name in cameras}

        self._tactile_monitor = StreamMonitor("tactile data", steady_timeout_s)
        self._gripper_monitor = StreamMonitor("the gripper position", steady_timeout_s)
        self._tool_monitor = StreamMonitor("the arm pose", steady_timeout_s)
        self._camera_monitors = {
            name: StreamMonitor(f"the image of camera {name}", steady_timeout_s, MAX_IMAGE_AGE_S)
            for name in self.images
        }

    @property
    def is_shadow_mode(self) -> bool:
        """Whether the robot ignores all commands."""
        return self.arm_status is not None and self.arm_status.shadow

    def set_tactile_status(self, status: TactileStatus) -> None:
        """Store a message of `tactile/status`."""
        self.tactile_status = status

    def set_gripper_status(self, status: GripperStatus) -> None:
        """Store a message of `gripper/status`."""
        self.gripper_status = status

    def set_arm_status(self, status: ArmStatus) -> None:
        """Store a message of `arm/status`."""
        self.arm_status = status

    def set_recorder_status(self, status: RecorderStatus) -> None:
        """Store a message of `recorder/status`."""
        self.recorder_status = status

    def update_tactile_stamp(self, stamp_ns: int, steady_s: float) -> None:
        """Record the arrival of a complete tactile sample."""
        self.tactile_stamp_ns = stamp_ns
        self._tactile_monitor.update(stamp_ns, steady_s)

    def update_gripper_position(self, stamp_ns: int, position_ticks: int, steady_s: float) -> None:
        """Store a measured gripper position."""
        self._gripper_monitor.update(stamp_ns, steady_s)
        self.position_ticks.add(stamp_ns, position_ticks)

    def update_tool_pose(self, stamp_ns: int, pose: PoseValues, steady_s: float) -> None:
        """Store a measured pose of the tool centre."""
        self._tool_monitor.update(stamp_ns, steady_s)
        self.tool_poses.add(stamp_ns, pose)

    def update_image(self, camera: str, stamp_ns: int, load_image: ImageLoader, steady_s: float) -> None:
        """Store a camera image. `load_image` deserializes it, and is called only if a step uses the image."""
        self._camera_monitors[camera].update(stamp_ns, steady_s)
        self.images[camera].add(stamp_ns, load_image)

    def get_device_status(self, device: Device) -> ArmStatus | GripperStatus:
        """Return the status of a device that the graph has."""
        if device == Device.GRIPPER:
            return self.gripper_status
        assert self.arm_status is not None
        return self.arm_status

    def get_image(self, camera: str, stamp_ns: int) -> ImageMessage:
        """Return a camera's latest image at or before `stamp_ns`."""
        load_image = self.images[camera].get_at(stamp_ns)
        return load_image()

    def get_position_ticks(self, stamp_ns: int) -> int:
        """Return the latest gripper position before `stamp_ns`."""
        # In lockstep, a position with the same stamp may or may not have arrived yet.
        return self.position_ticks.get_at(stamp_ns - 1)

    def get_tool_and_target_poses(self, stamp_ns: int) -> tuple[np.ndarray, np.ndarray]:
        """Return the tool centre's pose and its target (4, 4). They are equal until the arm tracks a run."""
        targets = self.target_poses or self.tool_poses
        values = np.array([self.tool_poses.get_at(stamp_ns), targets.get_at(stamp_ns)])
        tool_pose, target_pose = poses.from_quaternion(values[:, :3], values[:, 3:])
        return tool_pose, target_pose

    def get_pads_centre_pose(self) -> np.ndarray:
        """Return the pose (4, 4) of the pads' centre at the latest tactile sample."""
        tool_pose, _ = self.get_tool_and_target_poses(self.tactile_stamp_ns)
        return tool_pose @ compute_pads_centre_pose(self.position_ticks.get_at(self.tactile_stamp_ns))

    def get_hand_measurement(self, stamp_ns: int, response: np.ndarray) -> HandMeasurement:
        """Combine r with the robot's state at its stamp. A stale wrench is replaced by zero, which confirms nothing."""
        tool_pose, target_pose = self.get_tool_and_target_poses(stamp_ns)
        has_wrench = self.wrenches and stamp_ns - self.wrenches.last_stamp_ns <= to_ns(MAX_AGE_S)
        wrench = np.array(self.wrenches.get_at(stamp_ns)) if has_wrench else np.zeros(6)
        return HandMeasurement(tool_pose, target_pose, self.get_position_ticks(stamp_ns), response, wrench)

    def find_fault(self, now: Instant) -> Fault | None:
        """Return the first fault that would invalidate a policy step."""
        return (
            self._find_arm_fault(now)
            or self.tactile_status.fault
            or self._find_gripper_fault()
            or self._find_stale_stream(now)
        )

    def _find_arm_fault(self, now: Instant) -> Fault | None:
        if self.arm_status is None:
            return None
        stale_pose_fault = self._tool_monitor.find_fault(now)
        if stale_pose_fault:
            return self.arm_status.start_fault or stale_pose_fault  # The arm node may know the cause.
        return self.arm_status.hardware_fault

    def _find_gripper_fault(self) -> Fault | None:
        status = self.gripper_status
        if status.state in _READY_GRIPPER_STATES:
            return None
        return status.fault or Fault(FaultCode.DEVICE_BUSY, status.detail or f"the gripper is {status.state}")

    def _find_stale_stream(self, now: Instant) -> Fault | None:
        for monitor in (self._tactile_monitor, self._gripper_monitor, *self._camera_monitors.values()):
            if fault := monitor.find_fault(now):
                return fault
        return None
