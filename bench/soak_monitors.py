"""The soak test's checks of a graph against the simulator's true state."""

from bisect import bisect_right
from collections import defaultdict, deque
from functools import partial

import numpy as np
from sensor_msgs.msg import Image, JointState

from taxel_core.calibration import Calibration
from taxel_core.config.resources import get_emulated_calibration_path
from taxel_core.status import Device
from taxel_core.timing import MEDIAN_SAMPLES, SAMPLE_PERIOD_NS
from taxel_ros.sim.session import SimulationSession
from taxel_ros.transport import messages, qos, topics

_REST_TOLERANCE_M = 1e-4
_REST_TOLERANCE_RAD = 1e-3
_RESPONSE_TOLERANCE = 1e-4
_PHYSICS_STEP_NS = 4_000_000  # A reading is stamped with the end of the physics step in which it was taken.
_MAX_REAL_TIME_STAMP_ERROR_NS = 10_000_000  # In real time, the driver estimates the offset of the hub's clock.
_BYTES_PER_TAXEL = {topics.TRUE_COUNTS: 2, topics.COUNTS: 2, topics.RESPONSE: 4}


class FrameMonitor:
    """Checks that each frame is the hub's reading at its stamp, and that each r follows from the preceding frames."""

    def __init__(self, session: SimulationSession, *, is_lockstep: bool) -> None:
        self.checked_frame_count = 0
        self._client = session.client
        self._stamp_tolerance_ns = 0 if is_lockstep else _MAX_REAL_TIME_STAMP_ERROR_NS
        self._beta = Calibration.load(get_emulated_calibration_path()).beta.ravel()
        self._payloads: dict[str, list[tuple[int, bytes]]] = defaultdict(list)  # With their stamps, by topic.
        self._recent_baselines: deque[list[float]] = deque(maxlen=3)
        for topic in _BYTES_PER_TAXEL:
            self._client.node.create_subscription(Image, topic, partial(self._on_image, topic), qos.PUBLISH, raw=True)

    def collect_errors(self) -> list[str]:
        """Describe the incorrect frames since the last call."""
        errors = self._check_counts() + self._check_responses()
        del self._payloads[topics.TRUE_COUNTS][:-3]
        self._payloads[topics.COUNTS].clear()
        self._payloads[topics.RESPONSE].clear()
        return errors

    def _on_image(self, topic: str, serialized: bytes) -> None:
        payload = serialized[-_BYTES_PER_TAXEL[topic] * self._beta.size :]
        self._payloads[topic].append((messages.read_stamp_ns(serialized), payload))
        baseline = self._client.tactile.baseline_counts
        if baseline and baseline not in self._recent_baselines:
            self._recent_baselines.append(baseline)

    def _check_counts(self) -> list[str]:
        readings = self._payloads[topics.TRUE_COUNTS]
        frames = self._payloads[topics.COUNTS]
        reading_stamps_ns = [stamp_ns for stamp_ns, _ in readings]
        stamps_ns = [stamp_ns for stamp_ns, _ in frames]
        errors = [f"stamp {stamps_ns[i + 1]} does not increase" for i in np.flatnonzero(np.diff(stamps_ns) <= 0)]
        for stamp_ns, counts in frames:
            start = bisect_right(reading_stamps_ns, stamp_ns - self._stamp_tolerance_ns) - 1
            end = bisect_right(reading_stamps_ns, stamp_ns + self._stamp_tolerance_ns + _PHYSICS_STEP_NS - 1)
            if start >= 0 and stamp_ns + self._stamp_tolerance_ns < reading_stamps_ns[-1]:
                self.checked_frame_count += 1
                if counts not in (reading for _, reading in readings[start:end]):
                    errors.append(f"the counts at {stamp_ns} differ from the hub's")
        return errors

    def _check_responses(self) -> list[str]:
        frames = self._payloads[topics.COUNTS]
        stamps_ns = [stamp_ns for stamp_ns, _ in frames]
        counts = np.frombuffer(b"".join(payload for _, payload in frames), "<u2").reshape(-1, self._beta.size)
        errors = []
        for stamp_ns, response in self._payloads[topics.RESPONSE]:
            end = bisect_right(stamps_ns, stamp_ns)
            start = end - MEDIAN_SAMPLES
            # A burst can overflow this subscriber's queue, so only windows without a missing frame are checked.
            if start < 0 or stamps_ns[end - 1] != stamp_ns:
                continue
            if stamp_ns - stamps_ns[start] >= MEDIAN_SAMPLES * SAMPLE_PERIOD_NS:
                continue
            median_counts = np.sort(counts[start:end], axis=0)[MEDIAN_SAMPLES // 2]
            candidates = np.maximum(median_counts - np.array(self._recent_baselines), 0) / self._beta
            if np.abs(candidates - np.frombuffer(response, "<f4")).max(axis=1).min() > _RESPONSE_TOLERANCE:
                errors.append(f"r at {stamp_ns} does not follow from the counts")
        return errors


class MotionMonitor:
    """Checks that the arm and the gripper are at rest, except while one of them executes a request."""

    def __init__(self, session: SimulationSession) -> None:
        self._session = session
        self._finger_positions: list[tuple[int, int | None]] = []  # Stamp and ticks.
        session.client.subscribe(JointState, topics.GRIPPER_JOINTS, self._on_gripper_joints)

    def clear_history(self) -> None:
        self._session.clear_history()
        self._finger_positions.clear()

    def find_unrequested_motions(self, moving_device: Device, start_ns: int, end_ns: int) -> list[str]:
        """Describe all motions since `clear_history`, except those of `moving_device` between the two stamps."""
        hand_stamps_ns, hand_poses = self._session.get_true_hand_poses()
        finger_stamps_ns, finger_ticks = np.array(self._finger_positions).T
        signals = [
            (Device.ARM, "m", hand_stamps_ns, hand_poses[:, :3, 3], _REST_TOLERANCE_M),
            (Device.ARM, "rad", hand_stamps_ns, hand_poses[:, :3, :3], _REST_TOLERANCE_RAD),
            (Device.GRIPPER, "ticks", finger_stamps_ns, finger_ticks, 0),
        ]
        errors = []
        for device, unit, stamps_ns, values, tolerance in signals:
            if device == moving_device:
                rest_intervals = {"before": stamps_ns <= start_ns, "after": stamps_ns > end_ns}
            else:
                rest_intervals = {"during": stamps_ns > 0}
            for interval, selection in rest_intervals.items():
                distance = np.ptp(values[selection], axis=0).max() if selection.any() else 0
                if distance > tolerance:
                    errors.append(f"the {device} moved by {distance:.2g} {unit} {interval} the activity")
        return errors

    def _on_gripper_joints(self, joints: JointState) -> None:
        stamp_ns = messages.to_nanoseconds(joints.header.stamp)
        self._finger_positions.append((stamp_ns, messages.find_knuckle_ticks(joints)))
