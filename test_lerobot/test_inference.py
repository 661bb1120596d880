"""The driver's execution of plans. The policy reproduces a known trajectory, so any error comes from the driver."""

import threading
from types import SimpleNamespace

import numpy as np
import pytest

from lerobot_policy_taxel.actions.plans import Plan
from lerobot_policy_taxel.actions.splines import extract_segments, fit_spline
from lerobot_policy_taxel.inference import BLEND_DURATION_S, Driver
from taxel_core.errors import InvalidArgumentError

FPS = 10
FRAME_COUNT = 60
FIT_TOLERANCE = 0.002
CONTROL_RATE_HZ = 100
CONTROL_STEPS_PER_OBSERVATION = 5
MAX_SLOPE_PER_FRAME = 0.2
TIMEOUT_S = 30

for_each_action_type = pytest.mark.parametrize("bspline", [False, True], ids=["chunks", "splines"])


def evaluate_trajectory(frames):
    """Return the demonstrated actions (..., 2) at `frames`."""
    frames = np.minimum(frames, FRAME_COUNT - 1)
    return np.stack([np.sin(MAX_SLOPE_PER_FRAME * frames), 0.05 * frames], axis=-1)


def make_observation(frame):
    return {"frame": np.array([frame], float)}


class OracleCheckpoint:
    """A fake `Checkpoint` that observes the current frame, and plans the trajectory from there.

    Attributes:
        bias: An error that is added to each plan, with alternating sign.
        calls: The observed frames and the mask of each inference.
        inference_enabled: Inference blocks while this event is clear.
    """

    def __init__(self, uses_bspline, bias=0.0, history_length=1):
        self.fps = FPS
        self.action_names = ["x", "y"]
        self.action_size = 2
        self.shapes = {"frame": (1,)}
        self.config = SimpleNamespace(n_action_steps=3)
        self.is_gated = True
        self.mask = "GFC"
        self.uses_bspline = uses_bspline
        self.history_length = history_length

        self.bias = bias
        self.calls = []
        self.inference_enabled = threading.Event()
        self.inference_enabled.set()
        spline = fit_spline(evaluate_trajectory(np.arange(FRAME_COUNT)), FIT_TOLERANCE)
        self._segments = extract_segments(spline, FRAME_COUNT, 16)

    def infer_plan(self, observations, task, mask, seed):
        assert self.inference_enabled.wait(TIMEOUT_S)
        observed_frames = [observation["frame"][0] for observation in observations]
        self.calls.append(SimpleNamespace(frames=observed_frames, mask=mask))
        frame = observed_frames[-1]
        bias = self.bias * (-1) ** seed
        if not self.uses_bspline:
            return Plan.from_chunk(evaluate_trajectory(frame + np.arange(8)) + bias)
        knot_shift = int(frame) - frame
        return Plan.from_segment(self._segments[int(frame)] + [knot_shift, bias, bias], (-np.inf, np.inf))


def run_control_loop(driver, speed, frame_count=45):
    """Return the frame and the action of each control step."""
    times_s = np.arange(0, frame_count / FPS / speed, 1 / CONTROL_RATE_HZ)
    frames = times_s * FPS * speed
    actions = []
    for step, (time_s, frame) in enumerate(zip(times_s, frames, strict=True)):
        if step % CONTROL_STEPS_PER_OBSERVATION == 0:
            driver.observe(time_s, make_observation(frame))
        actions.append(driver.action(time_s))
    return frames, np.array(actions)


def wait_for_inference(driver):
    driver._pending_plan.exception(TIMEOUT_S)


@for_each_action_type
@pytest.mark.parametrize("speed", [0.5, 1, 1.7, 2, 4])
def test_actions_reproduce_trajectory_at_any_speed(bspline, speed):
    driver = Driver(OracleCheckpoint(bspline), speed=speed, blocking=True)
    frames, actions = run_control_loop(driver, speed)
    # Linear interpolation over one frame has an error of 0.2² / 8 on this trajectory, and blending may double it.
    tolerance = 1.5 * FIT_TOLERANCE if bspline else 0.01
    assert np.abs(actions - evaluate_trajectory(frames)).max() < tolerance
    assert driver.inference_count > 10


@for_each_action_type
@pytest.mark.parametrize("speed", [1, 2])
def test_inconsistent_plans_are_blended_without_discontinuity(bspline, speed):
    bias = 0.15
    driver = Driver(OracleCheckpoint(bspline, bias=bias), speed=speed, blocking=True)
    frames, actions = run_control_loop(driver, speed)

    # Consecutive plans differ by twice the bias, and the peak slope of a smoothstep is 1.5 times its mean slope.
    blend_slope_per_frame = 1.5 * 2 * bias / (BLEND_DURATION_S * FPS)
    frames_per_step = frames[1]
    max_step = 1.1 * (MAX_SLOPE_PER_FRAME + blend_slope_per_frame) * frames_per_step
    assert np.abs(np.diff(actions, axis=0)).max() < max_step < bias
    assert np.abs(actions - evaluate_trajectory(frames)).max() > 0.1


@for_each_action_type
def test_slow_inference_does_not_block_and_motion_resumes_from_last_action(bspline):
    checkpoint = OracleCheckpoint(bspline)
    with Driver(checkpoint) as driver:
        # The first plan starts when it is ready.
        checkpoint.inference_enabled.clear()
        driver.observe(0, make_observation(0))
        assert driver.action(0.5) is None
        assert not driver.is_plan_expired(0.5)
        checkpoint.inference_enabled.set()
        wait_for_inference(driver)
        assert driver.action(1) == pytest.approx(evaluate_trajectory(0), abs=0.003)

        # It expires while the second inference is blocked.
        checkpoint.inference_enabled.clear()
        driver.observe(1.3, make_observation(3))
        last_action = driver.action(1.5)
        assert last_action == pytest.approx(evaluate_trajectory(5), abs=0.003)
        assert driver.action(20) is None
        assert driver.is_plan_expired(20)

        checkpoint.inference_enabled.set()
        wait_for_inference(driver)
        assert driver.action(21) == pytest.approx(last_action, abs=1e-6)
        assert driver.action(21.1) == pytest.approx(evaluate_trajectory(6), abs=0.01)


def test_action_raises_exception_of_failed_inference():
    with Driver(OracleCheckpoint(uses_bspline=True)) as driver:
        driver.observe(0, make_observation(1e6))
        wait_for_inference(driver)
        with pytest.raises(IndexError):
            driver.action(0.1)


def test_history_has_frame_spacing_of_dataset():
    checkpoint = OracleCheckpoint(uses_bspline=False, history_length=3)
    run_control_loop(Driver(checkpoint, blocking=True), speed=1, frame_count=4)
    observed_frames = np.array([call.frames for call in checkpoint.calls])
    assert observed_frames == pytest.approx(np.array([[0, 0, 0], [1, 2, 3]]))


def test_mask_change_starts_inference_at_next_observation():
    checkpoint = OracleCheckpoint(uses_bspline=False, history_length=3)
    driver = Driver(checkpoint, blocking=True)
    run_control_loop(driver, speed=1, frame_count=4)
    driver.mask = "fg"
    driver.observe(0.4, make_observation(4))
    assert [call.mask for call in checkpoint.calls] == ["GFC", "GFC", "GF"]
    assert checkpoint.calls[-1].frames == pytest.approx([2, 3, 4])


@pytest.mark.parametrize(
    ("observation", "expected_pattern"),
    [({}, r"\[\]"), ({"frame": np.zeros(2)}, r"\(2,\)"), ({"frame": [np.nan]}, "NaN")],
    ids=["missing", "shape", "non_finite"],
)
def test_invalid_observation_is_rejected(observation, expected_pattern):
    driver = Driver(OracleCheckpoint(uses_bspline=False), blocking=True)
    with pytest.raises(InvalidArgumentError, match=f"^frame .*{expected_pattern}"):
        driver.observe(0, observation)


@pytest.mark.parametrize("speed", [0, -1, np.nan, np.inf])
def test_invalid_speed_is_rejected(speed):
    driver = Driver(OracleCheckpoint(uses_bspline=False), blocking=True)
    with pytest.raises(InvalidArgumentError, match="speed"):
        driver.speed = speed
