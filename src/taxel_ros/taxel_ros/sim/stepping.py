"""A `sim` graph with `reset` and `step`. The policy node observes and commands, and the caller chooses the actions."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from std_msgs.msg import Float64MultiArray, String

from taxel_core.errors import RequestFailedError, RequestRejectedError
from taxel_core.status import PolicyStep, RunState
from taxel_core.timing import NS_PER_S, POLICY_PERIOD_S, to_ns
from taxel_ros.client.connection import CLOCK_STOPPED_MESSAGE
from taxel_ros.sim.session import RESET_SETTLE_S, SimulationSession, start_simulation
from taxel_ros.transport import qos, topics

_STOP_DURATION_S = 0.3  # For a run to end and the arm's own controller to be restored.
_ARM_RESET_SETTLE_S = 1.1  # For the arm node to clear the discontinuity in the joint states that a reset causes.
_BASELINE_DURATION_S = 1.2
_POLICY_PERIOD_NS = to_ns(POLICY_PERIOD_S)
_CONNECTION_TIMEOUT_S = 30
_STEP_TIMEOUT_S = 60


class SteppedGraph:
    """Steps a simulation in lockstep, one policy period at a time.

    All events occur at fixed simulated times after a reset, so the episode and the actions determine the result.

    Attributes:
        session: The running simulation.
        client: The session's client.
    """

    def __init__(self, session: SimulationSession) -> None:
        self.session = session
        self.client = client = session.client
        self._observations: list[PolicyStep] = []  # Those of the current policy period.
        client.subscribe(String, topics.POLICY_OBSERVATION, self._on_observation)
        self._action_publisher = client.node.create_publisher(Float64MultiArray, topics.POLICY_ACTION, qos.PUBLISH)
        client.set("policy", external=True)
        client.wait_for(
            self._action_publisher.get_subscription_count,
            _CONNECTION_TIMEOUT_S,
            f"the policy node has not subscribed to {topics.POLICY_ACTION}",
        )
        # Take a baseline at a fixed time after a reset, so that it is the same in every graph.
        self._reset_scene(0, open_fingers=True, gripped=False)
        client.call_trigger("response/tare")
        client.sleep(_BASELINE_DURATION_S)

    def reset(self, episode: int) -> PolicyStep:
        """Start an episode as in training, and return its first observation.

        Raises:
            RequestFailedError: If the run ends before its first step.
        """
        client = self.client
        self._reset_scene(episode, open_fingers=False, gripped=True)
        previous_run = client.policy.run
        client.call_trigger("policy/start")
        client.wait_for_response(
            lambda: client.policy.run != previous_run, "the policy's status did not report the new run"
        )
        observation = self._advance_one_period()
        if observation is None:
            raise RequestFailedError(f"the run ended before its first step: {client.policy.cause}", client.policy.code)
        return observation

    def step(self, action: Sequence[float]) -> tuple[PolicyStep, PolicyStep | None]:
        """Apply `action` and advance by one policy period.

        Returns:
            The step as it was executed, and the next observation, which is None after a fault.

        Raises:
            RequestRejectedError: If the episode has ended.
        """
        client = self.client
        if client.policy.state != RunState.RUNNING:
            raise RequestRejectedError(f"the episode has ended ({client.policy.state}); call reset")
        steps = self.session.steps
        previous_step_count = len(steps)
        observation = self._observations[-1]

        def is_executed() -> bool:
            return len(steps) > previous_step_count

        self._action_publisher.publish(Float64MultiArray(data=[float(value) for value in action]))
        client.wait_for_response(
            lambda: is_executed() or client.policy.state != RunState.RUNNING, "the policy did not execute the action"
        )
        executed_step = steps[-1] if is_executed() else observation
        return executed_step, self._advance_one_period()

    def _on_observation(self, message: String) -> None:
        self._observations.append(PolicyStep.from_json(message.data))

    def _reset_scene(self, episode: int, *, open_fingers: bool, gripped: bool) -> None:
        client = self.client
        client.stop()
        # Reset at a multiple of the policy period, so that every episode has the same phase of the taxel refresh.
        alignment_s = -client.get_time_ns() % _POLICY_PERIOD_NS / NS_PER_S
        client.sleep(_STOP_DURATION_S + alignment_s)
        client.set("sim_bridge", episode=episode, open_fingers=open_fingers, gripped=gripped)
        client.call_trigger("sim_bridge/reset")
        client.sleep(_ARM_RESET_SETTLE_S if "arm" in self.session.graph.processes else RESET_SETTLE_S)
        self.session.clear_history()

    def _advance_one_period(self) -> PolicyStep | None:
        """Return the observation at the end of the period, or None if the run ended without one."""
        client = self.client
        self._observations.clear()
        end_ns = client.get_time_ns() + _POLICY_PERIOD_NS
        client.wait_for(
            lambda: client.get_time_ns() >= end_ns or client.policy.state == RunState.FAULT,
            _STEP_TIMEOUT_S,
            CLOCK_STOPPED_MESSAGE,
        )
        client.wait_for_response(
            lambda: self._observations or client.policy.state != RunState.RUNNING,
            f"no message on {topics.POLICY_OBSERVATION}",
        )
        return self._observations[-1] if self._observations else None


@contextmanager
def start_stepped_graph(**arguments: object) -> Iterator[SteppedGraph]:
    """Run the `sim` profile with `arguments`, in lockstep and in a private ROS domain."""
    with start_simulation(**arguments, lockstep=True) as session:
        yield SteppedGraph(session)
