"""An adapter from a position-controlled LeRobot arm to the features of a dataset."""

import time
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np
from lerobot.robots import Robot, RobotConfig, make_robot_from_config

from lerobot_policy_taxel.actions.blending import compute_fade_out_weight
from taxel_core.errors import IncompatiblePolicyError, InvalidArgumentError
from taxel_core.policy.imitation import IMAGE_KEY_PREFIX, STATE_KEY

RAMP_DURATION_S = 1.0


class _RampStart(NamedTuple):
    """The time of the first command of a ramp, and the joint positions at that time."""

    time_s: float
    positions: np.ndarray


class LeRobotArm:
    """An arm whose state and action are both the vector of its joint positions. The constructor does not connect.

    Args:
        config: LeRobot's config of the robot.
        joint_names: The robot's joints in the order that a policy uses. The default is the robot's order.

    Attributes:
        joint_names: The order of the state and action vectors.
        shapes: The shape of each feature that `observe` returns.
        metadata: The properties of the robot that determine the meaning of its joint positions.

    Raises:
        InvalidArgumentError: The robot has an action that is not a measured joint position.
        IncompatiblePolicyError: `joint_names` are not the robot's joints.
    """

    def __init__(self, config: RobotConfig, joint_names: Sequence[str] | None = None) -> None:
        self._robot = make_robot_from_config(config)
        action_names = list(self._robot.action_features)
        observation_features = self._robot.observation_features
        unsupported_names = [
            name for name in action_names if not name.endswith(".pos") or name not in observation_features
        ]
        if unsupported_names:
            raise InvalidArgumentError(
                f"every action must be a measured joint position, so that the arm can hold it, but {config.type} "
                f"also has {unsupported_names}"
            )
        self.joint_names = list(joint_names or action_names)
        if sorted(self.joint_names) != sorted(action_names):
            raise IncompatiblePolicyError(
                f"the policy controls the joints {self.joint_names}, but {config.type} has {action_names}"
            )

        # LeRobot describes a camera by its image shape, and a joint by its type.
        self._camera_names = {
            f"{IMAGE_KEY_PREFIX}{name}": name
            for name, description in observation_features.items()
            if isinstance(description, tuple)
        }
        self.shapes: dict[str, tuple[int, ...]] = {STATE_KEY: (len(action_names),)}
        self.shapes |= {key: tuple(observation_features[name]) for key, name in self._camera_names.items()}
        self.metadata: dict[str, object] = {
            "robot": self._robot.name,
            "use_degrees": getattr(config, "use_degrees", None),
        }
        self._ramp_start: _RampStart | None = None

    @contextmanager
    def connect(self, *, relax: bool) -> Iterator[None]:
        """Connect for the duration of the context. Afterwards, the arm holds its last target and its grip.

        Args:
            relax: Whether to disable the torque instead, if the context exits without an exception.
        """
        self._set_disable_torque_on_disconnect(False)
        self._robot.connect()
        try:
            yield
            self._set_disable_torque_on_disconnect(relax)
        finally:
            if self._robot.is_connected:
                self._robot.disconnect()

    def observe(self) -> dict[str, np.ndarray]:
        """Return the joint positions and the camera images, by feature key."""
        observation = self._robot.get_observation()
        images = {key: observation[name] for key, name in self._camera_names.items()}
        return {STATE_KEY: self.to_joint_vector(observation)} | images

    def require_all_joints(self, names: Collection[str]) -> None:
        """Raise `InvalidArgumentError` unless `names` includes every joint of the arm."""
        missing_names = [name for name in self.joint_names if name not in names]
        if missing_names:
            raise InvalidArgumentError(f"the joint positions {missing_names} are missing, got {list(names)}")

    def to_joint_vector(self, values: Mapping[str, Any]) -> np.ndarray:
        """Convert one of LeRobot's dictionaries to a vector in the order of `joint_names`."""
        self.require_all_joints(values)
        return np.array([values[name] for name in self.joint_names], np.float32)

    def restart_ramp(self) -> None:
        """Make the next `send_target` start a new ramp, as the first one does."""
        self._ramp_start = None

    def send_target(self, target: np.ndarray) -> np.ndarray:
        """Command joint positions. For `RAMP_DURATION_S`, they are blended with the positions at the ramp's start.

        Returns:
            The positions that were sent, after the robot's own limits.
        """
        if self._ramp_start is None:
            self._ramp_start = _RampStart(time_s=time.monotonic(), positions=self.observe()[STATE_KEY])
        start_weight = compute_fade_out_weight(time.monotonic() - self._ramp_start.time_s, RAMP_DURATION_S)
        ramped_target = target + (self._ramp_start.positions - target) * start_weight
        sent_action = self._robot.send_action(dict(zip(self.joint_names, ramped_target.tolist(), strict=True)))
        return self.to_joint_vector(sent_action)

    def _set_disable_torque_on_disconnect(self, should_disable: bool) -> None:
        """Set the option on the robot and on its member robots. A bimanual robot has one member per arm."""
        for member in (self._robot, *vars(self._robot).values()):
            config = getattr(member, "config", None) if isinstance(member, Robot) else None
            if config is not None and hasattr(config, "disable_torque_on_disconnect"):
                config.disable_torque_on_disconnect = should_disable
