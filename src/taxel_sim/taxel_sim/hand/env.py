"""The batched environment of a hand task: floating hands under admittance control, stepped at the policy's rate."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from taxel_core import poses
from taxel_core.hand import HandInterface
from taxel_core.representations import untouched_geometry
from taxel_core.timing import POLICY_PERIOD_S
from taxel_devices.arm.admittance import Admittance, Compliance
from taxel_devices.arm.emulator import LATENCY_S
from taxel_devices.arm.wrench_filter import (
    FILTER_NOISE_RATIO,
    REST_WINDOW_CYCLES,
    FlangeTransform,
    WrenchFilter,
    compute_dead_band,
)
from taxel_devices.arm.wrench_sensor import WRENCH_NOISE, WrenchSensor
from taxel_sim.hand.mounts import HAND, FloatingHand
from taxel_sim.hand.task import HandState, HandTask
from taxel_sim.hand.world import HandWorld, Start
from taxel_sim.scene import EngineFactory
from taxel_sim.tactile.observations import PadModel, SimulatedTactileSensor, TactileRandomization, to_float_tensor

_MAX_LATENCY_S = 0.2
# A cycle is one step of the admittance and of the physics.
_COMMAND_DELAY_CYCLES = 2  # From a tactile sample until the admittance receives the action computed from it.
_TACTILE_DELAY_CYCLES = 7  # The age of a tactile sample, due to the taxels' refresh rate and the median filter.
_WRENCH_MEAN_CYCLES = 5  # As on the topic `arm/wrench`.


class HandEnv:
    """`env_count` episodes of a hand task that step together. Arrays have one row per environment.

    Attributes:
        task: The task.
        pad_model: The simulated pads.
        engine_factory: What created the physics engine.
        world: The physics.
        tactile: The source of G, F and C.
        interface: The conversion of robot state to proprioception and of actions to motion, as on the robot.
        latency_s: The delay from the admittance's output to the servos. Set it to vary the robots. With the servo lag
            and the admittance's ramp, the default gives 50 ms of command lag.
        elapsed_s: The time since each episode's start.
        delayed_forces_n: The pad forces that the next tactile observation shows, shape (n, 2).
        measured_wrench: The wrist wrench that the robot measures, with noise and along the world's axes, shape (n, 6).
    """

    def __init__(
        self,
        task: HandTask,
        env_count: int,
        engine_factory: EngineFactory,
        rng: np.random.Generator,
        randomization: TactileRandomization,
        pad_model: PadModel,
    ) -> None:
        self.task = task
        self.pad_model = pad_model
        self.engine_factory = engine_factory
        self.world = HandWorld(pad_model.layout, task.parts(), FloatingHand(), env_count, engine_factory)
        self.tactile = SimulatedTactileSensor(self.world, env_count, rng, randomization, pad_model)
        self.interface = HandInterface(task.scales, env_count)
        self.latency_s = np.full(env_count, LATENCY_S)
        self.elapsed_s = np.zeros(env_count)
        self.delayed_forces_n = np.zeros((env_count, 2))
        self.measured_wrench = np.zeros((env_count, 6))

        flange = FlangeTransform()
        self._wrench_sensor = WrenchSensor(env_count, rng, flange)
        self._wrench_filter = WrenchFilter(env_count, flange, compute_dead_band(FILTER_NOISE_RATIO * WRENCH_NOISE))
        self._admittance = Admittance(Compliance(), env_count)
        # A ring buffer of the mount's servo targets, indexed by cycle, which implements `latency_s`.
        self._target_history = np.zeros((round(_MAX_LATENCY_S / self.world.step_s) + 1, env_count, 6))
        self._cycle_count = 0

    @property
    def target_poses(self) -> np.ndarray:
        """The admittance's targets for the tool centre in the world frame, shape (n, 4, 4)."""
        return self._admittance.target

    def reset(self, env_ids: np.ndarray, starts: Sequence[Start]) -> None:
        """Start one episode in each of `env_ids`, with the hand at rest."""
        world = self.world
        world.reset(env_ids, starts)
        self.tactile.reset(env_ids)
        self._wrench_sensor.reset(env_ids)
        self._wrench_filter.reset(env_ids, self._wrench_sensor.measure_offsets(env_ids, REST_WINDOW_CYCLES))
        self._admittance.reset(env_ids, world.get_pose(HAND)[env_ids])
        self._target_history[:, env_ids] = world.get_mount_joints()[env_ids]
        self.interface.start(env_ids, world.scene_pose)
        self.elapsed_s[env_ids] = 0
        self.measured_wrench[env_ids] = 0
        self.delayed_forces_n[env_ids] = world.pad_forces_n[env_ids]

    def observe(self) -> dict[str, Tensor]:
        """Return the actor's observations. Call it once per step, as C and the velocity compare consecutive calls."""
        world = self.world
        proprioception, pad_poses = self.interface.observe(
            world.get_pose(HAND), self.target_poses, world.finger_ticks.round()
        )
        geometry = torch.from_numpy(untouched_geometry(self.pad_model.layout, pad_poses))
        observation = self.tactile.observe(self.delayed_forces_n, geometry)
        return observation | {"proprioception": to_float_tensor(proprioception)}

    def step(self, action: Tensor, *, limit_to_region: bool = False) -> None:
        """Apply actions (n, 6) and advance by one policy period. With `limit_to_region`, do so as the robot does."""
        position_ticks = self.world.finger_ticks.round()
        displacements = self.interface.act(action.double().numpy(), self.target_poses, position_ticks)
        if limit_to_region:
            displacements = self.interface.limit_to_region(displacements, self.target_poses, position_ticks)
        self.move_targets(displacements)

    def move_targets(self, displacements: np.ndarray) -> None:
        """Displace `target_poses` along the world's axes by (n, 6), in m and rad, and advance by one policy period."""
        world = self.world
        history = self._target_history
        env_ids = np.arange(len(displacements))
        latency_cycles = np.rint(self.latency_s.clip(0) / world.step_s).astype(int)
        cycles_per_period = round(POLICY_PERIOD_S / world.step_s)
        external_wrenches = np.zeros((cycles_per_period, len(env_ids), 6))

        for cycle in range(cycles_per_period):
            if cycle == _COMMAND_DELAY_CYCLES:
                self._admittance.move_target(displacements)
            external_wrenches[cycle], contact_wrenches = self._measure_wrenches()
            commanded_poses = self._admittance.step(contact_wrenches)
            history[self._cycle_count % len(history)] = world.mount.compute_joint_positions(commanded_poses)
            world.step(history[(self._cycle_count - latency_cycles) % len(history), env_ids])
            self._cycle_count += 1
            if cycle == cycles_per_period - _TACTILE_DELAY_CYCLES:
                self.delayed_forces_n = world.pad_forces_n.copy()
        self.measured_wrench = external_wrenches[-_WRENCH_MEAN_CYCLES:].mean(axis=0)
        self.elapsed_s = self.elapsed_s + POLICY_PERIOD_S

    def get_state(self) -> HandState:
        """Return a copy of the true state."""
        return HandState.from_world(self.world, self.target_poses, self.elapsed_s)

    def _measure_wrenches(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the measured wrenches (n, 6) along the world's axes, before and after the dead band."""
        tool_poses = self._admittance.commanded
        true_wrenches = poses.rotate_vectors(tool_poses.swapaxes(1, 2), self.world.get_wrench())
        wrenches = self._wrench_sensor.measure(true_wrenches)
        external_wrenches = wrenches - self._wrench_sensor.flange.to_tool_centre(self._wrench_filter.offsets)
        contact_wrenches = self._wrench_filter.step(wrenches)
        return poses.rotate_vectors(tool_poses, external_wrenches), poses.rotate_vectors(tool_poses, contact_wrenches)
