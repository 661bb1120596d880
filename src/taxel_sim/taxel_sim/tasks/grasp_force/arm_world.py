"""The physics of `grasp-force` with the gripper on a full arm, which has no scripted lift."""

from dataclasses import replace

import numpy as np

from taxel_core import poses
from taxel_core.layout import PadLayout
from taxel_devices.arm.kinematics import HOME_RAD, JOINTS, Kinematics
from taxel_sim.hand.mounts import HAND, FullArm, to_pose_arguments
from taxel_sim.scene import Body, Box, EngineFactory, Scene, get_body_pose
from taxel_sim.tasks.grasp_force.world import OBJECT_HEIGHT_M, PALM, GraspWorld


class ArmGraspWorld(GraspWorld):
    """One environment, with the arm's base positioned so that the home pose is at the object. It is an `ArmWorld`.

    Attributes:
        arm_targets_rad: Set it to command the arm's joints, shape (1, 6).
    """

    def __init__(self, layout: PadLayout, kinematics: Kinematics, engine_factory: EngineFactory) -> None:
        base_pose = _compute_downward_pose(OBJECT_HEIGHT_M) @ poses.inverse(kinematics.forward(HOME_RAD))
        self._arm = FullArm(kinematics, base_pose)
        self.arm_targets_rad = HOME_RAD[None]
        super().__init__(layout, 1, engine_factory)

    def get_pose(self, body: str) -> np.ndarray:
        """See `ArmWorld.get_pose`."""
        return get_body_pose(self._engine, body)

    def get_mount_joints(self) -> np.ndarray:
        """See `ArmWorld.get_mount_joints`."""
        return np.hstack([self._engine.get_joint_positions(joint) for joint in JOINTS])

    def get_wrench(self) -> np.ndarray:
        """See `ArmWorld.get_wrench`."""
        return self._engine.get_contact_wrench(HAND)

    def detect_drops(self) -> np.ndarray:
        """Return False: a drop is not final here, because the arm can grasp the object again."""
        return self._has_dropped

    def _add_mount(self, scene: Scene) -> Scene:
        palm = Body(
            PALM,
            shapes=(Box(PALM, size_m=(0.05, 0.02, 0.02)),),
            mass_kg=0.05,
            parent=HAND,
            gravity_compensated=True,
            **to_pose_arguments(poses.DOWN),
        )
        return replace(
            scene,
            bodies=(*self._arm.bodies, palm, *scene.bodies),
            servos=(*scene.servos, *self._arm.servos),
            wrench_sensors=(HAND,),
        )

    def _get_initial_mount_positions(self, env_ids: np.ndarray, *, keep_arm_pose: bool) -> dict[str, np.ndarray]:
        if keep_arm_pose:
            joints_rad = self.get_mount_joints()
        else:
            joints_rad = self._arm.compute_joint_positions(_compute_downward_pose(self._palm_height_m[0])[None])
        return dict(zip(JOINTS, joints_rad.T, strict=True))

    def _compute_mount_targets(self) -> np.ndarray:
        return self.arm_targets_rad


def _compute_downward_pose(height_m: float) -> np.ndarray:
    """Return the pose of a tool that points down, `height_m` above the world's origin."""
    return poses.shift(z_m=height_m) @ poses.DOWN
