"""The simulated graph as a Gymnasium environment, so that any RL library can train against the deployed nodes."""

from contextlib import ExitStack
from typing import Any, NamedTuple

import gymnasium
import numpy as np
from gymnasium import spaces

from taxel_core.config.resources import get_shipped_model_path
from taxel_core.policy.bundle import ACTOR_INPUTS, Bundle
from taxel_core.policy.grasp_force import GRASP_FORCE_TASK
from taxel_core.status import PolicyStep, RunState
from taxel_ros.sim.stepping import SteppedGraph, start_stepped_graph
from taxel_sim.objects.splits import load_test_shapes
from taxel_sim.tasks.grasp_force.episodes import EPISODE_S, sample_numbered_episode
from taxel_sim.tasks.grasp_force.training import compute_grip_reward

_FIRST_TRAINING_EPISODE = 1_000_000  # Lower episode numbers are reserved for `taxel eval`.
_EPISODE_NUMBER_LIMIT = 2**31

type Observation = dict[str, np.ndarray]
type Info = dict[str, Any]


class _TaskFeedback(NamedTuple):
    """The task-specific part of the result of one step."""

    reward: float
    terminated: bool
    truncated: bool
    metrics: dict[str, float | None]


class GraphEnv(gymnasium.Env):
    """Runs the `sim` profile in lockstep, and replaces the bundle's actions with those passed to `step`.

    An observation has the keys `geometry`, `force`, `change`, `proprioception` and `mask`. The bundle defines the
    observation and action scales, and `info["suggested"]` is the action that the bundle computes for the observation.
    """

    _last_step: PolicyStep
    _setpoint_ticks: int
    _target_force_n: float  # Only for `grasp-force`.

    def __init__(self, task: str = GRASP_FORCE_TASK, model: str | None = None, **arguments: Any) -> None:
        """Start the graph, in a private ROS domain.

        Args:
            task: The name of a shipped task, or the .py file of a custom task.
            model: The policy bundle. Defaults to the shipped bundle of the task.
            **arguments: Any other arguments of the `sim` profile.
        """
        bundle_info = Bundle(model or get_shipped_model_path(task)).info
        self._moves_hand = bundle_info.moves_hand
        self._period_s = bundle_info.period_s
        self._shapes = [] if self._moves_hand else load_test_shapes(arguments.get("objects"))
        self._episode_seed = arguments.get("seed", 0)
        self._step_count = 0

        arm = "ur5e" if self._moves_hand else "none"
        profile_arguments = {"task": task, "model": model, "arm": arm} | arguments
        self._exit_stack = ExitStack()
        self._graph: SteppedGraph = self._exit_stack.enter_context(start_stepped_graph(**profile_arguments))

        # The first policy step gives the shapes of the spaces.
        observation, _ = self._start_episode(_FIRST_TRAINING_EPISODE)
        max_action = 1.0 if self._moves_hand else float(bundle_info.scales["max_step_ticks"])
        self.action_space = spaces.Box(-max_action, max_action, (len(self._last_step.action),), np.float32)
        self.observation_space = spaces.Dict(
            {name: spaces.Box(-np.inf, np.inf, values.shape, np.float32) for name, values in observation.items()}
        )

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Observation, Info]:
        """Start an episode.

        Args:
            seed: Determines the episode completely.
            options: `{"episode": N}` selects episode N of `taxel eval` instead of a random training episode.

        Returns:
            The first observation, and an info dictionary with the key `suggested`.
        """
        super().reset(seed=seed)
        random_episode = int(self.np_random.integers(_FIRST_TRAINING_EPISODE, _EPISODE_NUMBER_LIMIT))
        return self._start_episode((options or {}).get("episode", random_episode))

    def step(self, action: np.ndarray) -> tuple[Observation, float, bool, bool, Info]:
        """Apply an action for one policy period.

        Returns:
            Gymnasium's observation, reward, `terminated`, `truncated` and info. A fault terminates the episode. The
            info has `suggested`, the task's `metrics`, and the `state`, `cause` and `code` of `policy/status`.
        """
        self._step_count += 1
        applied_step, next_step = self._graph.step(np.asarray(action, float).ravel().tolist())
        if next_step is not None:
            self._last_step = next_step
        status = self._graph.client.policy
        feedback = self._get_hand_feedback() if self._moves_hand else self._compute_grasp_feedback(applied_step)
        terminated = feedback.terminated or status.state not in (RunState.RUNNING, RunState.TIMED_OUT)
        truncated = feedback.truncated or status.state == RunState.TIMED_OUT
        observation, info = _unpack_step(self._last_step)
        info |= {"metrics": feedback.metrics, "state": str(status.state), "cause": status.cause, "code": status.code}
        return observation, feedback.reward, terminated, truncated, info

    def close(self) -> None:
        """Shut down the graph."""
        self._exit_stack.close()

    def _start_episode(self, episode_number: int) -> tuple[Observation, Info]:
        if not self._moves_hand:
            self._target_force_n = sample_numbered_episode(self._shapes, self._episode_seed, episode_number).target_n
            self._graph.client.set("policy", target_force_n=self._target_force_n)
        self._last_step = self._graph.reset(episode_number)
        self._step_count = 0
        self._setpoint_ticks = self._last_step.setpoint_ticks
        return _unpack_step(self._last_step)

    def _get_hand_feedback(self) -> _TaskFeedback:
        """Return the reward, termination flag and metrics that the simulator last published."""
        truth = self._graph.session.ground_truths[-1]
        return _TaskFeedback(
            reward=truth["reward"], terminated=truth["ended"], truncated=False, metrics=truth["metrics"]
        )

    def _compute_grasp_feedback(self, applied_step: PolicyStep) -> _TaskFeedback:
        """Compute the training reward of `grasp-force`. Its runs never end, so the episode is truncated here."""
        _, true_forces_n = self._graph.session.get_true_force()
        error_n = abs(true_forces_n[-1] - self._target_force_n)
        has_moved = applied_step.setpoint_ticks != self._setpoint_ticks
        self._setpoint_ticks = applied_step.setpoint_ticks
        return _TaskFeedback(
            reward=float(compute_grip_reward(error_n, has_moved)),
            terminated=False,
            truncated=self._step_count >= round(EPISODE_S / self._period_s),
            metrics={"error_n": error_n},
        )


def _unpack_step(step: PolicyStep) -> tuple[Observation, Info]:
    observation = {name: np.array(step.observation[name], np.float32) for name in ACTOR_INPUTS}
    return observation, {"suggested": np.array(step.action, np.float32)}


gymnasium.register("Taxel/Graph-v0", entry_point=GraphEnv)
