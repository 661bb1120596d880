"""The batched environment of `grasp-force`, stepped at the policy's rate, with its teacher."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from taxel_core.force import CONTACT_THRESHOLD_N
from taxel_core.gripper_geometry import MIN_GRIP_FORCE_N, pad_poses
from taxel_core.policy.grasp_force import GripInterface, GripScales
from taxel_core.representations import untouched_geometry
from taxel_core.sensors import DEFAULT_SENSOR, get_sensor
from taxel_core.timing import MEDIAN_SAMPLES, POLICY_PERIOD_S, SAMPLE_RATE_HZ
from taxel_devices.gripper.controller import CYCLE_S
from taxel_sim.scene import EngineFactory
from taxel_sim.tactile.observations import PadModel, SimulatedTactileSensor, TactileRandomization, to_float_tensor
from taxel_sim.tasks.grasp_force.approach import BatchedApproach
from taxel_sim.tasks.grasp_force.episodes import GraspEpisode
from taxel_sim.tasks.grasp_force.world import LIFT_START_S, GraspWorld

_MEDIAN_DELAY_S = (MEDIAN_SAMPLES // 2) / SAMPLE_RATE_HZ
_REGISTER_POSITIONS_TICKS = np.arange(256)  # All values of the gripper's 8-bit position register.

# The teacher's gain is the minimum far from the goal. Towards the goal, the boost raises it to 1.
_TEACHER_MIN_GAIN = 0.6
_TEACHER_GAIN_BOOST = 0.4
_TEACHER_HALF_BOOST_TICKS = 2  # The error at which half of the boost applies.
_TEACHER_CONTACT_N = CONTACT_THRESHOLD_N / 3
_ROUNDING_MARGIN_TICKS = 0.2  # A setpoint this far below a tick is still rounded to it.


class GraspEnv:
    """`env_count` episodes of `grasp-force` that step together. Arrays have one row per environment.

    Attributes:
        pad_model: The simulated pads.
        world: The physics.
        tactile: The source of G, F and C.
        interface: The conversion of robot state to proprioception and of actions to setpoints, as on the robot.
        target_n: The target grip force.
        position_ticks: The finger position as the gripper reports it: delayed and rounded.
        delayed_forces_n: The pad forces that the next tactile observation shows, shape (n, 2).
    """

    def __init__(
        self,
        env_count: int,
        engine_factory: EngineFactory,
        rng: np.random.Generator,
        scales: GripScales,
        randomization: TactileRandomization,
        pad_model: PadModel,
    ) -> None:
        layout = pad_model.layout
        self.pad_model = pad_model
        self.world = GraspWorld(layout, env_count, engine_factory)
        self.tactile = SimulatedTactileSensor(self.world, env_count, rng, randomization, pad_model)
        self.interface = GripInterface(scales, env_count)
        self.target_n = np.zeros(env_count)
        self.position_ticks = torch.zeros(env_count)
        self.delayed_forces_n = np.zeros((env_count, 2))
        self._approach = BatchedApproach(env_count)
        self._rng = rng
        self._refresh_period_s = 1 / get_sensor(layout, default=DEFAULT_SENSOR).refresh_hz
        self._geometry_by_tick = torch.from_numpy(untouched_geometry(layout, pad_poses(_REGISTER_POSITIONS_TICKS)))

    def reset(self, env_ids: np.ndarray, episodes: Sequence[GraspEpisode]) -> None:
        """Start one episode in each of `env_ids`, before the first approach."""
        self.world.reset(env_ids, episodes)
        self.tactile.reset(env_ids)
        self.target_n[env_ids] = [episode.target_n for episode in episodes]
        self.position_ticks[env_ids] = to_float_tensor(self.world.motor.position_ticks[env_ids])
        self.delayed_forces_n[env_ids] = 0
        self._approach.reset(env_ids, self.world.motor.position_ticks[env_ids], self.target_n[env_ids])
        self.start_run(env_ids)

    def start_run(self, env_ids: np.ndarray) -> None:
        """Start a policy run from the fingers' current state, as the `policy` node's service `start` does."""
        is_holding = torch.from_numpy(self.delayed_forces_n[env_ids].min(axis=1) >= CONTACT_THRESHOLD_N)
        self.interface.start(torch.from_numpy(env_ids), self.position_ticks[env_ids], is_holding)

    def observe(self) -> dict[str, Tensor]:
        """Return the actor's observations. Call it once per step, because C compares consecutive calls."""
        observation = self.tactile.observe(self.delayed_forces_n, self._geometry_by_tick[self.position_ticks.long()])
        self.interface.limit_windup(self.position_ticks)
        proprioception = self.interface.compute_proprioception(self.position_ticks, to_float_tensor(self.target_n))
        return observation | {"proprioception": proprioception}

    def step(self, action: Tensor) -> None:
        """Apply actions of shape (n, 1), in ticks, and advance by one policy period."""
        world = self.world
        setpoint_ticks = self.interface.act(action, self.position_ticks).numpy()
        force_history_n = []
        position_history_ticks = []
        steps_per_cycle = round(CYCLE_S / world.step_s)
        for step_index in range(round(POLICY_PERIOD_S / world.step_s)):
            if step_index % steps_per_cycle == 0:
                world.motor.target_ticks[:] = self._approach.compute_targets(
                    setpoint_ticks, world.motor.position_ticks, world.pad_forces_n.mean(axis=1)
                )
            world.step()
            force_history_n.append(world.pad_forces_n)
            position_history_ticks.append(world.motor.position_ticks.copy())

        self.delayed_forces_n = self._sample_delayed(force_history_n, _MEDIAN_DELAY_S, jitter_s=self._refresh_period_s)
        self.position_ticks = to_float_tensor(self._sample_delayed(position_history_ticks, 0, jitter_s=CYCLE_S)).round()

    def compute_teacher_action(self) -> Tensor:
        """Return the action (n, 1) of a controller that knows the object.

        It closes at the approach speed until both pads have contact, and then moves to the goal position.
        """
        scales = self.interface.scales
        error_ticks = self._compute_setpoint_error_ticks()
        gain = _TEACHER_MIN_GAIN + _TEACHER_GAIN_BOOST / (1 + (error_ticks / _TEACHER_HALF_BOOST_TICKS) ** 2)
        step_ticks = (gain * error_ticks).clamp(-scales.max_step_ticks, scales.max_step_ticks)
        in_contact = torch.from_numpy(self.delayed_forces_n.min(axis=1) >= _TEACHER_CONTACT_N)
        return torch.where(in_contact, step_ticks, step_ticks.clamp_max(scales.approach_ticks)).unsqueeze(1)

    def compute_privileged_observations(self) -> dict[str, Tensor]:
        """Return the true quantities that only training uses, each scaled to the order of 1.

        Returns:
            "privileged" for the critic, and the supervision targets of distillation: "felt" for the tactile encoders
            and "inferred" for the actor's LSTM.
        """
        world = self.world
        force_n = world.get_grip_forces_n()
        delayed_force_n = self.delayed_forces_n.mean(axis=1)
        contact_ticks = world.compute_ticks_at_force(0.0)
        log_n_per_tick = -np.log(world.compute_ticks_at_force(1.0) - contact_ticks)
        approximate_weight_over_friction_n = [
            10 * episode.mass_kg / episode.friction for episode in world.episodes.values()
        ]
        privileged = [
            force_n / 20,
            np.arcsinh(self.target_n - force_n) / 2,
            np.arcsinh(self._compute_setpoint_error_ticks().numpy()) / 2,
            log_n_per_tick,
            np.arcsinh(world.motor.position_ticks - contact_ticks) / 3,
            np.tanh(world.elapsed_s - LIFT_START_S),
            approximate_weight_over_friction_n,
        ]
        encoder_targets = [delayed_force_n / 10, np.sqrt(delayed_force_n) / 2]
        in_contact = delayed_force_n >= CONTACT_THRESHOLD_N  # The stiffness is not observable without contact.
        lstm_targets = [np.arcsinh(self.target_n - delayed_force_n), log_n_per_tick * in_contact]
        return {
            "privileged": to_float_tensor(np.column_stack(privileged)),
            "felt": to_float_tensor(np.column_stack(encoder_targets)),
            "inferred": to_float_tensor(np.column_stack(lstm_targets)),
        }

    def _sample_delayed(self, history: list[np.ndarray], min_delay_s: float, jitter_s: float) -> np.ndarray:
        """Select each environment's value from a per-step history, delayed by `min_delay_s` plus a uniform jitter."""
        env_count = len(self.target_n)
        delay_s = min_delay_s + jitter_s * self._rng.random(env_count)
        delay_steps = np.rint(delay_s / self.world.step_s).astype(int)
        return np.stack(history)[-1 - delay_steps, np.arange(env_count)]

    def _compute_setpoint_error_ticks(self) -> Tensor:
        """Return the goal minus the setpoint. The goal gives the target force, but never releases the object."""
        min_holding_ticks = np.ceil(self.world.compute_ticks_at_force(MIN_GRIP_FORCE_N))
        target_force_ticks = self.world.compute_ticks_at_force(self.target_n)
        goal_ticks = np.maximum(target_force_ticks, min_holding_ticks - _ROUNDING_MARGIN_TICKS)
        return to_float_tensor(goal_ticks) - self.interface.setpoint_ticks
