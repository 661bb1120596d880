"""A plain Isaac Lab scene that loads the tactile sensor with known weights, on any physics back end.

Both pads face up. A block rests on the left pad, and a ball on the right pad.
"""

import math

import torch
from isaaclab import sim
from isaaclab.assets import RigidObjectCfg
from isaaclab.scene import InteractiveScene, InteractiveSceneCfg
from isaaclab.sensors import OffsetCfg
from isaaclab.sim.schemas import UsdPhysicsCollisionCfg, UsdPhysicsRigidBodyCfg
from torch import Tensor

from taxel_core.calibration import ResponseParams
from taxel_core.contacts import PAD_STIFFNESS_N_PER_MM
from taxel_core.layout import TSF85
from taxel_core.patches import shape_patch
from taxel_core.response_model import ResponseModel
from taxel_sim.isaac.launch import get_device
from taxel_sim.isaac.sensor import TactileData
from taxel_sim.isaac.sensor_cfg import TactileSensorCfg

_GRAVITY_M_PER_S2 = 9.81
_STEP_S = 0.005
_ENV_SPACING_M = 0.25

PAD_SPACING_M = 0.1
_PAD_THICKNESS_M = 0.01
_FIXED_BODY_WEIGHT_N = 1.0  # Arbitrary, because a fixed body is kinematic.

_BLOCK_WEIGHT_N = 10.0
_BLOCK_FOOTPRINTS_MM = ((14.0, 22.0), (18.0, 12.0))  # The environments alternate between these.
_BLOCK_HEIGHT_MM = 30.0
_BLOCK_CENTRE_MM = (2.0, -5.0)  # (u, v) on the left pad.
_BLOCK_YAW_RAD = 0.4

_BALL_WEIGHT_N = 20.0
_BALL_DIAMETER_MM = 30.0
_BALL_CENTRE_MM = (-3.0, 6.0)  # (u, v) on the right pad.

WEIGHTS_N = (_BLOCK_WEIGHT_N, _BALL_WEIGHT_N)  # On the left and the right pad.


class PressScene:
    """The simulation of the scene. Isaac Lab must already be launched.

    Args:
        physics_cfg: The result of `launch_isaac_lab`.
        env_count: The number of environments.
        calibration: As in `TactileSensorCfg`.
        noise: As in `TactileSensorCfg`.

    Attributes:
        scene: The Isaac Lab scene, with the entities "left", "right", "block", "ball" and the sensor "touch".
    """

    def __init__(self, physics_cfg: object, env_count: int, calibration: str = "", *, noise: bool = False) -> None:
        device = get_device()
        self._simulation = sim.SimulationContext(sim.SimulationCfg(device=device, dt=_STEP_S, physics=physics_cfg))
        self.scene = InteractiveScene(_create_scene_cfg(env_count, calibration, noise=noise))
        self._simulation.reset()
        # With its true inertia, the block oscillates on MuJoCo Warp's contact points.
        large_inertias = torch.eye(3, device=device).flatten().repeat(env_count, 1, 1)
        self.scene["block"].set_inertias_index(inertias=large_inertias)

    def run(self, duration_s: float) -> TactileData:
        """Simulate for `duration_s`, and return the sensor's output at the end."""
        for _ in range(round(duration_s / _STEP_S)):
            self.scene.write_data_to_sim()
            self._simulation.step()
            self.scene.update(_STEP_S)
        return self.scene["touch"].data

    def compute_expected_response(self, params: ResponseParams) -> Tensor:
        """Compute r, shape (n, 2, taxels), from analytic contact patches, independently of the simulator.

        The block's patch is its footprint. The ball's patch is its cross-section at the indentation depth.
        """
        yaw_rad = torch.tensor(_BLOCK_YAW_RAD)
        depth_mm = _BALL_WEIGHT_N / PAD_STIFFNESS_N_PER_MM
        contact_diameter_mm = 2 * math.sqrt(depth_mm * (_BALL_DIAMETER_MM - depth_mm))
        ball_size_mm = torch.tensor([contact_diameter_mm, contact_diameter_mm])
        ball_patch = shape_patch(TSF85, "disk", torch.tensor(_BALL_CENTRE_MM), yaw_rad, ball_size_mm)
        block_patches = [
            shape_patch(TSF85, "rectangle", torch.tensor(_BLOCK_CENTRE_MM), yaw_rad, torch.tensor(footprint_mm))
            for footprint_mm in _BLOCK_FOOTPRINTS_MM
        ]
        patches = torch.stack([torch.stack([block_patch, ball_patch]) for block_patch in block_patches])
        response_by_footprint = ResponseModel(TSF85, params)(patches, torch.tensor(WEIGHTS_N))
        footprint_indices = torch.tensor(self._simulation.get_clone_plan().topology.world_prototype_layout).long()
        return response_by_footprint[footprint_indices]


def _create_scene_cfg(env_count: int, calibration: str, *, noise: bool) -> InteractiveSceneCfg:
    cfg = InteractiveSceneCfg(num_envs=env_count, env_spacing=_ENV_SPACING_M)
    cfg.left = _create_pad_cfg("left", x_m=0.0)
    cfg.right = _create_pad_cfg("right", x_m=PAD_SPACING_M)
    cfg.block = _create_block_cfg()
    cfg.ball = _create_ball_cfg()
    surface_offset = OffsetCfg(pos=(0, 0, _PAD_THICKNESS_M / 2))
    cfg.touch = TactileSensorCfg(
        prim_path=cfg.left.prim_path,
        pads=(cfg.left.prim_path, cfg.right.prim_path),
        objects=[cfg.block.prim_path, cfg.ball.prim_path],
        offsets=(surface_offset, surface_offset),
        calibration=calibration,
        noise=noise,
    )
    return cfg


def _create_pad_cfg(name: str, x_m: float) -> RigidObjectCfg:
    """Return a fixed pad whose top surface is at z = 0."""
    width_mm, length_mm = TSF85.size_mm
    spawner = sim.CuboidCfg(size=(width_mm / 1000, length_mm / 1000, _PAD_THICKNESS_M))
    return _create_body_cfg(name, spawner, weight_n=None, position_m=(x_m, 0, -_PAD_THICKNESS_M / 2))


def _create_block_cfg() -> RigidObjectCfg:
    height_m = _BLOCK_HEIGHT_MM / 1000
    variants = [
        sim.CuboidCfg(size=(width_mm / 1000, length_mm / 1000, height_m))
        for width_mm, length_mm in _BLOCK_FOOTPRINTS_MM
    ]
    spawner = sim.MultiAssetSpawnerCfg(assets_cfg=variants, random_choice=False)
    u_mm, v_mm = _BLOCK_CENTRE_MM
    position_m = (u_mm / 1000, v_mm / 1000, height_m / 2)
    return _create_body_cfg("block", spawner, weight_n=_BLOCK_WEIGHT_N, position_m=position_m, yaw_rad=_BLOCK_YAW_RAD)


def _create_ball_cfg() -> RigidObjectCfg:
    radius_m = _BALL_DIAMETER_MM / 1000 / 2
    u_mm, v_mm = _BALL_CENTRE_MM
    position_m = (PAD_SPACING_M + u_mm / 1000, v_mm / 1000, radius_m)
    return _create_body_cfg("ball", sim.SphereCfg(radius=radius_m), weight_n=_BALL_WEIGHT_N, position_m=position_m)


def _create_body_cfg(
    name: str,
    spawner: sim.SpawnerCfg,
    *,
    weight_n: float | None,
    position_m: tuple[float, float, float],
    yaw_rad: float = 0.0,
) -> RigidObjectCfg:
    """Return a rigid body that reports its contacts. It is fixed if `weight_n` is None."""
    spawner.rigid_props = UsdPhysicsRigidBodyCfg(kinematic_enabled=weight_n is None)
    spawner.mass_props = sim.MassCfg(mass=(weight_n or _FIXED_BODY_WEIGHT_N) / _GRAVITY_M_PER_S2)
    spawner.collision_props = UsdPhysicsCollisionCfg()
    spawner.activate_contact_sensors = True
    quaternion_xyzw = (0, 0, math.sin(yaw_rad / 2), math.cos(yaw_rad / 2))
    initial_state = RigidObjectCfg.InitialStateCfg(pos=position_m, rot=quaternion_xyzw)
    return RigidObjectCfg(prim_path=f"{{ENV_REGEX_NS}}/{name}", spawn=spawner, init_state=initial_state)
