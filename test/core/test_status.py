"""The stored format of the status records and of the run identifier."""

import json
import math

import pytest

from taxel_core.faults import Fault, FaultCode
from taxel_core.status import (
    ArmStatus,
    GripperStatus,
    PolicyStatus,
    PolicyStep,
    RunId,
    RunState,
    TactileStatus,
    is_policy_run,
    may_release_object,
)


@pytest.mark.parametrize(
    ("record_type", "stored"),
    [
        (TactileStatus, {"problem": "no pads", "baselines": 2, "baseline_counts": [1.0], "change_lag_s": 0.1}),
        (GripperStatus, {"state": "following", "open": True, "succeeded": None, "grip_limit_n": 40.0}),
        (ArmStatus, {"state": "moving", "unfit": "a", "problem": "b", "load": "c", "has_controller": True}),
        (PolicyStatus, {"state": "timed out", "run": "run 5", "start_pose": [0.0] * 6}),
    ],
)
def test_record_without_code_keeps_its_stored_keys(record_type, stored):
    record = record_type.from_json(json.dumps(stored | {"unknown_key": 1}))
    assert record.code is None
    assert stored.items() <= json.loads(record.to_json()).items()


def test_fault_round_trips_through_json():
    fault = Fault(FaultCode.SAFETY_STOP, "protective stop")
    arm_status = ArmStatus.from_json(ArmStatus().with_faults(hardware=fault).to_json())
    assert (arm_status.hardware_fault, arm_status.start_fault, arm_status.load_fault) == (fault, None, None)
    assert TactileStatus.from_json(TactileStatus().with_fault(fault).to_json()).fault == fault


def test_default_status_reports_that_none_was_received():
    faults = (TactileStatus().fault, GripperStatus().fault, ArmStatus().start_fault)
    assert [fault.code for fault in faults] == [FaultCode.NO_STATUS] * 3


def test_stopped_run_has_no_fault():
    assert PolicyStatus(state=RunState.STOPPED, cause="the node was shut down").fault is None


def test_nan_action_round_trips_through_json():
    step = PolicyStep(
        stamp_ns=1, mask="F", target_force_n=5.0, reset=True, action=[math.nan], setpoint_ticks=3, observation={}
    )
    assert math.isnan(PolicyStep.from_json(step.to_json()).action[0])


def test_wrong_type_is_rejected_with_its_key():
    with pytest.raises(ValueError, match="baselines"):
        TactileStatus.from_dict({"baselines": "many"})


@pytest.mark.parametrize(("run_id", "frame_id"), [(RunId(12), "run 12"), (RunId(12, True), "run 12 that lets go")])
def test_run_id_has_released_frame_id_format(run_id, frame_id):
    assert run_id.to_frame_id() == frame_id
    assert RunId.from_frame_id(frame_id) == run_id
    assert may_release_object(frame_id) == run_id.may_release


@pytest.mark.parametrize("frame_id", ["", "base", "run", "run -1", "12"])
def test_other_frame_id_is_not_a_run_and_may_release(frame_id):
    assert not is_policy_run(frame_id)
    assert may_release_object(frame_id)
