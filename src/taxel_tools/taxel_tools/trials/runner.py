"""Runs the trials of a study on a running graph, and records one bag per trial."""

import hashlib
import json
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime

from taxel_core.errors import IncompatiblePolicyError, RequestFailedError, RequestRejectedError, TaxelError
from taxel_core.faults import FaultCode
from taxel_core.io.files import is_absent_or_empty
from taxel_core.status import RunState
from taxel_ros.client import GraphClient
from taxel_ros.client.connection import DISCOVERY_TIMEOUT_S
from taxel_ros.client.ground_truth import GroundTruthMonitor
from taxel_ros.client.recorder_subscriptions import RecorderSubscriptions
from taxel_tools.bags.writer import BagWriter
from taxel_tools.trials.ledger import Evaluator, Ledger, TrialResult
from taxel_tools.trials.plan import PlannedTrial

_SUCCESS_STATES = (RunState.SUCCEEDED, RunState.STOPPED)  # A script that only holds a grip stops its own run.
_FAILURE_STATES = (RunState.UNVERIFIED, RunState.TIMED_OUT, RunState.DROPPED)
_SUCCESS_BY_KEY = {"y": True, "n": False, "a": None}
_GRAPH_TIMEOUT_S = 15.0
_ROBOT_READY_TIMEOUT_S = 30.0
_SETTLING_TIME_S = 0.3
_FINAL_STATUS_WAIT_S = 0.1


@dataclass(frozen=True)
class _RunOutcome:
    """The end of one attempt at a trial."""

    state: RunState | None  # None if no run started, or another client stopped it.
    message: str
    code: FaultCode | None
    is_true_success: bool | None  # None unless a simulator has evaluated the run.

    @property
    def has_task_outcome(self) -> bool:
        """Whether the run is evidence about the policy, which a robot fault or a stop request is not."""
        return self.state in _SUCCESS_STATES + _FAILURE_STATES or self.code == FaultCode.NO_OBJECT


class Study:
    """Runs trials on a graph, and appends their results to a ledger."""

    def __init__(
        self,
        client: GraphClient,
        ledger: Ledger,
        prompt_operator: Callable[[str], str] | None,
        evaluator: Evaluator | None,
    ) -> None:
        """Wait for the graph, and detect whether it is fully simulated.

        Args:
            client: A client of the running graph.
            ledger: The ledger from `open_study`.
            prompt_operator: Displays a prompt and returns the operator's input, like `input`. With None, the graph
                must be fully simulated and `evaluator` must not be `Evaluator.OPERATOR`.
            evaluator: Who decides whether a trial succeeded. None selects the operator on a real robot. In simulation,
                the true state decides instead of the run's outcome, if the task defines success.

        Raises:
            GraphTimeoutError: If the policy, the calibration or the tactile data is not received.
            RequestRejectedError: If the graph has a real part and there is no operator.
        """
        self._client = client
        self._ledger = ledger
        self._prompt_operator = prompt_operator
        self._subscriptions = RecorderSubscriptions(client)
        client.wait_for(
            lambda: client.policy.task and client.tactile.calibration and self._subscriptions.frame_count,
            _GRAPH_TIMEOUT_S,
            "no policy node with calibrated tactile data was found; start a graph in this ROS domain and namespace",
        )
        # Emulated pads may belong to a simulator that DDS has not discovered yet.
        with suppress(TaxelError):
            client.wait_for(lambda: client.simulator or self._has_real_pads(), DISCOVERY_TIMEOUT_S, "no simulator")
        self._is_simulated = client.simulator is not None and not client.simulator.real_parts
        if prompt_operator is None and not self._is_simulated:
            raise RequestRejectedError("trials on a real robot require an operator at a terminal to reset the scene")
        self._evaluator = evaluator or (Evaluator.RUN if self._is_simulated else Evaluator.OPERATOR)
        self._ground_truth = GroundTruthMonitor(client)

    def run_trial(self, trial: PlannedTrial) -> TrialResult:
        """Run one trial, repeat it as often as the operator requests, and append its result to the ledger.

        A trial that Ctrl-C or a crash interrupts gets no ledger entry. Its bag is kept, and a resumed study repeats it.

        Raises:
            IncompatiblePolicyError: If the bundle or the calibration changed since the study's first trial.
            RequestFailedError: If the run gives no task outcome and no operator evaluates the trial.
        """
        model_sha256 = self._client.policy.model_sha256
        calibration_sha256 = self._hash_calibration()
        self._check_hashes(model_sha256, calibration_sha256)

        succeeded = None
        while succeeded is None:
            self._reset_scene(trial)
            bag_name = self._find_unused_bag_name(trial)
            with BagWriter(self._ledger.directory / bag_name) as writer, self._subscriptions.record_to(writer.write):
                outcome = self._execute_run()
            succeeded = self._evaluate_outcome(outcome)

        result = TrialResult(
            number=trial.number,
            condition=trial.condition,
            mask=trial.mask,
            repeat=trial.repeat,
            succeeded=succeeded,
            evaluator=self._select_evaluator(outcome),
            outcome=outcome.message,
            bag=bag_name,
            model_sha256=model_sha256,
            calibration_sha256=calibration_sha256,
            finished_at=datetime.now(UTC).isoformat(timespec="seconds"),
        )
        self._ledger.append(result)
        return result

    def _has_real_pads(self) -> bool:
        source = self._subscriptions.source
        return bool(source.port) and not source.emulated

    def _hash_calibration(self) -> str:
        """Return the calibration's SHA-256. Ledgers store it, so the serialization must not change."""
        serialized = json.dumps(self._client.tactile.calibration, sort_keys=True).encode()
        return hashlib.sha256(serialized).hexdigest()

    def _check_hashes(self, model_sha256: str, calibration_sha256: str) -> None:
        if not self._ledger.results:
            return
        first_result = self._ledger.results[0]
        if model_sha256 != first_result.model_sha256:
            raise IncompatiblePolicyError("the bundle differs from the one with which this study was started")
        if calibration_sha256 != first_result.calibration_sha256:
            raise IncompatiblePolicyError("the calibration differs from the one with which this study was started")

    def _find_unused_bag_name(self, trial: PlannedTrial) -> str:
        """Return `trial-0003` for the first attempt, `trial-0003-2` for the second, and so on."""
        base_name = f"trial-{trial.number:04}"
        bag_name = base_name
        attempt = 1
        while not is_absent_or_empty(self._ledger.directory / bag_name):
            attempt += 1
            bag_name = f"{base_name}-{attempt}"
        return bag_name

    def _reset_scene(self, trial: PlannedTrial) -> None:
        """Stop the robot, set the policy's parameters, and have the simulator or the operator reset the scene."""
        client = self._client
        client.stop()
        client.wait_for(
            lambda: not (client.skill.step or client.arm.has_controller),
            _ROBOT_READY_TIMEOUT_S,
            f"the robot is still busy {_ROBOT_READY_TIMEOUT_S:g} s after the stop request",
        )
        client.set("policy", mask=trial.mask, **self._ledger.plan.conditions[trial.condition])
        if self._is_simulated:
            self._reset_simulator(trial)
        elif self._prompt_operator is not None:
            self._prompt_operator(
                f"Trial {trial.number}: set up {trial.condition}, with the part between the open fingers. Press Enter: "
            )
        client.sleep(_SETTLING_TIME_S)
        if client.has_arm():
            client.wait_for(
                lambda: client.arm.hardware_fault is None,
                _ROBOT_READY_TIMEOUT_S,
                lambda: str(client.arm.hardware_fault),
            )

    def _reset_simulator(self, trial: PlannedTrial) -> None:
        """Load an episode that depends on the repeat and the condition only, so all masks get the same episodes."""
        conditions = self._ledger.plan.conditions
        condition_index = list(conditions).index(trial.condition)
        episode_number = (trial.repeat - 1) * len(conditions) + condition_index
        scene_parameters = {name: value for name, value in conditions[trial.condition].items() if name == "target_pose"}
        self._client.set("sim_bridge", episode=episode_number, open_fingers=self._client.has_arm(), **scene_parameters)
        self._client.call_trigger("sim_bridge/reset")

    def _execute_run(self) -> _RunOutcome:
        """Run the task's script or, without an arm, the policy for `hold_s`."""
        client = self._client
        previous_run = client.policy.run
        failure = None
        self._ground_truth.succeeded = None
        try:
            message = client.run_skill() if client.has_arm() else client.run_policy(self._ledger.plan.hold_s)
        except TaxelError as error:
            failure = error
            message = str(error)
        client.sleep(_FINAL_STATUS_WAIT_S)

        status = client.policy
        has_started = status.run != previous_run
        was_stopped_early = failure is not None and status.state == RunState.STOPPED
        code = None if failure is None else failure.code
        return _RunOutcome(
            state=status.state if has_started and not was_stopped_early else None,
            message=str(message),
            code=(status.code or code) if has_started else code,
            is_true_success=self._ground_truth.succeeded if self._is_simulated else None,
        )

    def _select_evaluator(self, outcome: _RunOutcome) -> Evaluator:
        if self._evaluator == Evaluator.RUN and outcome.is_true_success is not None:
            return Evaluator.TRUTH
        return self._evaluator

    def _evaluate_outcome(self, outcome: _RunOutcome) -> bool | None:
        """Return whether the trial succeeded, or None if the operator requests another attempt.

        A robot fault is no evidence about a mask, so only an operator can count such a trial.
        """
        if self._evaluator == Evaluator.OPERATOR and self._prompt_operator is not None:
            prompt = f"{outcome.message}. Did the trial succeed? [y]es, [n]o, or run it [a]gain: "
            while True:
                key = self._prompt_operator(prompt).lower()[:1]
                if key in _SUCCESS_BY_KEY:
                    return _SUCCESS_BY_KEY[key]
        if not outcome.has_task_outcome:
            raise RequestFailedError(f"the trial was not added to the ledger: {outcome.message}", outcome.code)
        if outcome.is_true_success is not None:
            return outcome.is_true_success and outcome.state != RunState.DROPPED
        return outcome.state in _SUCCESS_STATES
