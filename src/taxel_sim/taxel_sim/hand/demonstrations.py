"""Imitation learning on a hand task with a camera: demonstrations by the task's teacher, and trials of a policy."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from taxel_core import poses
from taxel_core.calibration import Calibration
from taxel_core.errors import SimulationError
from taxel_core.policy.dataset_metadata import DatasetMetadata
from taxel_core.policy.imitation import Demonstration, RobotSample
from taxel_core.runtime.imitation_execution import ImitationExecution, Planner
from taxel_core.status import RunState
from taxel_core.timing import POLICY_PERIOD_S
from taxel_sim.hand.camera import CAMERA_NAME, IMAGE_SIZE_PX, SceneCamera
from taxel_sim.hand.env import HandEnv
from taxel_sim.hand.mounts import HAND
from taxel_sim.hand.task import HandState, HandTask
from taxel_sim.hand.world import Start
from taxel_sim.scene import EngineFactory
from taxel_sim.tactile.observations import PadModel, TactileRandomization, to_float_tensor

_EPISODES_PER_BATCH = 32
_FINAL_REST_STEPS = 5  # Recorded after the hand has come to rest, so that a policy learns to stay there.


@dataclass(frozen=True)
class ImitationEnv:
    """Simulates floating hands, and reports their poses in the base frame of the `sim` profile's arm.

    Attributes:
        task: The task.
        engine_factory: Creates the physics engine.
        calibration: The pads to simulate.
        target_pose: The task's target in the arm's base frame, shape (4, 4). It positions the scene.
        image_size_px: The width and height of the camera's images.
    """

    task: HandTask
    engine_factory: EngineFactory
    calibration: Calibration
    target_pose: np.ndarray
    image_size_px: int = IMAGE_SIZE_PX

    def generate_demonstrations(self, seed: int) -> Iterator[Demonstration]:
        """Generate demonstrations indefinitely, from the task's training starts. Failed episodes are discarded.

        Raises:
            SimulationError: The task has no teacher, or the teacher fails every episode of a batch.
        """
        rng = np.random.default_rng(seed).spawn(1)[0]  # A spawned stream differs from that of every test episode.
        while True:
            starts = [self.task.training_start(rng) for _ in range(_EPISODES_PER_BATCH)]
            demonstrations = list(self._record_teacher(_EpisodeBatch(self, starts, rng)))
            if not demonstrations:
                raise SimulationError(f"the teacher of {self.task.name} failed {_EPISODES_PER_BATCH} episodes in a row")
            yield from demonstrations

    def run_trials(
        self, planner_factory: Callable[[], Planner], metadata: DatasetMetadata, seed: int, episode_count: int
    ) -> dict[str, np.ndarray]:
        """Run an imitation policy on the task's first test episodes.

        Args:
            planner_factory: Creates the policy's planner for one episode.
            metadata: Describes the dataset that the policy was trained on.
            seed: Selects the test episodes and seeds the noise.
            episode_count: The number of episodes.

        Returns:
            For each of the task's metrics, the values of the episodes that count towards it. Also "time_s", the time
            until the hand came to rest, for the episodes in which it did.
        """
        rng = np.random.default_rng(seed)
        starts = [self.task.numbered_start(seed, number) for number in range(episode_count)]
        results: list[dict[str, float]] = []
        for offset in range(0, episode_count, _EPISODES_PER_BATCH):
            batch = _EpisodeBatch(self, starts[offset : offset + _EPISODES_PER_BATCH], rng)
            results += self._run_policy(batch, planner_factory, metadata)
        metrics = {name: np.array([result[name] for result in results], float) for name in results[0]}
        return {name: values[~np.isnan(values)] for name, values in metrics.items()}

    def _record_teacher(self, batch: "_EpisodeBatch") -> Iterator[Demonstration]:
        """Run the teacher on a batch, and yield each successful episode when it ends."""
        task = self.task
        env = batch.env
        samples: list[list[RobotSample]] = [[] for _ in range(batch.env_count)]
        target_poses: list[list[np.ndarray]] = [[] for _ in range(batch.env_count)]
        is_running = np.ones(batch.env_count, bool)
        rest_steps = np.zeros(batch.env_count, int)
        while is_running.any():
            new_samples = batch.observe(np.flatnonzero(is_running).tolist())
            action = task.teacher(env.get_state())
            if action is None:
                raise SimulationError(f"{task.name} has no teacher to generate demonstrations")
            rest_steps = np.where(env.interface.is_finished(), rest_steps + 1, 0)
            env.step(to_float_tensor(action * is_running[:, None]))

            state = env.get_state()
            is_done = (rest_steps > _FINAL_REST_STEPS) | task.ended(state) | (state.elapsed_s > task.scales.episode_s)
            for env_id, sample in new_samples.items():
                samples[env_id].append(sample)
                target_poses[env_id].append(batch.get_target_pose(env_id))
                if is_done[env_id] and not self._has_failed(state, env_id):
                    yield self._build_demonstration(samples[env_id], target_poses[env_id])
            is_running &= ~is_done

    def _has_failed(self, state: HandState, env_id: int) -> bool:
        """Return whether any of the task's success metrics is zero."""
        metrics = self.task.measure(state)
        return any(metrics[name][env_id] == 0 for name in self.task.higher_is_better)

    def _build_demonstration(self, samples: list[RobotSample], target_poses: list[np.ndarray]) -> Demonstration:
        episode = RobotSample.from_samples(samples)
        return Demonstration(
            samples=episode,
            target_poses=np.array(target_poses),
            setpoint_ticks=episode.position_ticks,
            calibration=self.calibration,
        )

    def _run_policy(
        self, batch: "_EpisodeBatch", planner_factory: Callable[[], Planner], metadata: DatasetMetadata
    ) -> Iterator[dict[str, float]]:
        """Run one planner per episode of a batch, and yield each episode's metrics when it ends."""
        env = batch.env
        initial_ticks = env.world.finger_ticks.copy()
        executions = {
            env_id: ImitationExecution(planner_factory(), metadata, self.calibration, round(ticks))
            for env_id, ticks in enumerate(initial_ticks)
        }
        while executions:
            displacements_in_base = np.zeros((batch.env_count, 6))
            # The policy commands whole ticks. Applying them as offsets preserves the episode's fractional grip.
            offsets_ticks = np.zeros(batch.env_count)
            for env_id, sample in batch.observe(list(executions)).items():
                displacements_in_base[env_id] = executions[env_id].step(sample, batch.get_target_pose(env_id))
                offsets_ticks[env_id] = executions[env_id].setpoint_ticks - round(initial_ticks[env_id])
            env.world.set_finger_positions(slice(None), initial_ticks + offsets_ticks)
            env.move_targets(poses.rotate_vectors(poses.inverse(batch.world_to_base), displacements_in_base))

            state = env.get_state()
            terminated = self.task.ended(state)
            metrics = self.task.measure(state)
            for env_id, execution in list(executions.items()):
                outcome = execution.get_outcome()
                if outcome or terminated[env_id]:
                    time_s = np.nan
                    if outcome == RunState.UNVERIFIED:  # The hand has come to rest.
                        time_s = state.elapsed_s[env_id] - execution.rest_s - POLICY_PERIOD_S
                    yield {name: values[env_id] for name, values in metrics.items()} | {"time_s": time_s}
                    del executions[env_id]


class _EpisodeBatch:
    """Episodes that start together, with a camera, observed in the arm's base frame."""

    def __init__(self, config: ImitationEnv, starts: Sequence[Start], rng: np.random.Generator) -> None:
        self.env_count = len(starts)
        pad_model = PadModel.from_calibration(config.calibration)
        self.env = HandEnv(config.task, self.env_count, config.engine_factory, rng, TactileRandomization(), pad_model)
        self.env.reset(np.arange(self.env_count), starts)
        scene_in_base = config.task.scales.compute_task_frame(config.target_pose)
        self.world_to_base = scene_in_base @ poses.inverse(self.env.world.scene_pose)
        self._camera = SceneCamera(self.env.world, config.image_size_px)

    def observe(self, env_ids: list[int]) -> dict[int, RobotSample]:
        """Return a sample of each of `env_ids`, by ID. Call it once per step."""
        world = self.env.world
        responses = self.env.observe()["force"].flatten(1).numpy()
        tool_poses = self.world_to_base @ world.get_pose(HAND)
        images = self._camera.render(np.array(env_ids))
        return {
            env_id: RobotSample(
                tool_pose=tool_poses[env_id],
                position_ticks=np.array(world.finger_ticks[env_id].round()),
                response=responses[env_id],
                images={CAMERA_NAME: image},
            )
            for env_id, image in zip(env_ids, images, strict=True)
        }

    def get_target_pose(self, env_id: int) -> np.ndarray:
        """Return one admittance target in the arm's base frame, shape (4, 4)."""
        return self.world_to_base @ self.env.target_poses[env_id]
