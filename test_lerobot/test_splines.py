"""B-spline actions: fitting, the segments that serve as training targets, and their decoding."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from synthetic_episodes import GRIPPER_POSITION, generate_episodes, make_frame
from tiny_policies import run_lerobot_train, train_policy

from lerobot_policy_taxel.actions.plans import Plan
from lerobot_policy_taxel.actions.spline_targets import SplineTargets
from lerobot_policy_taxel.actions.splines import extract_segments, fit_spline
from lerobot_policy_taxel.inference import load_checkpoint

UNBOUNDED = (-np.inf, np.inf)
SERVO_RESOLUTION_DEG = 0.088


@st.composite
def draw_actions(draw):
    """Draw an episode with four action dimensions: a sinusoid, a random walk, a step and a constant."""
    rng = np.random.default_rng(draw(st.integers(0, 999)))
    frames = np.arange(draw(st.integers(1, 80)))
    random_walk = np.cumsum(rng.normal(0, draw(st.sampled_from([0, 1e-3, 0.1])), len(frames)))
    step = frames > draw(st.integers(0, 100))
    sinusoid = np.sin(frames * rng.uniform(0, 0.2))
    return np.column_stack([sinusoid, random_walk, step, np.full(len(frames), 0.3)])


@given(draw_actions(), st.sampled_from([0.002, 0.05]), st.sampled_from([12, 16]))
def test_every_segment_reproduces_episode_within_tolerance(actions, tolerance, row_count):
    segments = extract_segments(fit_spline(actions, tolerance), len(actions), row_count).astype(np.float32)
    for frame, segment in enumerate(segments):
        plan = Plan.from_segment(segment, UNBOUNDED)
        offsets = np.arange(int(plan.duration_frames + 1e-3) + 1)
        expected_actions = actions[np.minimum(frame + offsets, len(actions) - 1)]
        assert np.abs(plan.evaluate(offsets) - expected_actions).max() <= tolerance + 1e-4


@pytest.mark.parametrize(("tolerance", "max_knot_count"), [(0.002, 3004), (0.5, 400)])
def test_long_quantized_episode_is_fitted_within_tolerance(tolerance, max_knot_count):
    frames = np.arange(3000)
    angles_deg = 40 * np.sin(frames[:, None] / [15, 40, 60])
    quantized_angles_deg = np.round(angles_deg / SERVO_RESOLUTION_DEG) * SERVO_RESOLUTION_DEG
    actions = np.column_stack([quantized_angles_deg, np.where(frames > 1500, 30, 0)])
    spline = fit_spline(actions, tolerance)
    assert np.abs(spline(frames) - actions).max() <= tolerance
    assert len(spline.t) <= max_knot_count


def test_cubic_is_fitted_exactly_without_interior_knots():
    def evaluate_cubic(frames):
        return np.column_stack([1e-4 * frames**3 - 0.1 * frames, 1e-2 * frames**2])

    spline = fit_spline(evaluate_cubic(np.arange(40.0)), 1e-3)
    assert len(spline.t) == 8
    plan = Plan.from_segment(extract_segments(spline, 40, 16)[10], UNBOUNDED)
    fractional_offsets = np.linspace(0, 29, 77)
    assert plan.evaluate(fractional_offsets) == pytest.approx(evaluate_cubic(10 + fractional_offsets), abs=1e-4)


@given(st.integers(0, 999), st.sampled_from([0, 0.1, 30]))
def test_random_segment_decodes_within_bounds(seed, scale):
    min_action = [-1, 0]
    max_action = [1, 2]
    plan = Plan.from_segment(np.random.default_rng(seed).normal(0, scale, (16, 3)), [min_action, max_action])
    actions = plan.evaluate(np.linspace(-5, 100, 200))
    assert (actions >= min_action).all()
    assert (actions <= max_action).all()
    assert plan.duration_frames >= 1


def test_target_of_each_frame_comes_from_its_episode(dataset_root):
    targets = SplineTargets(dataset_root, tolerance=0.002, row_count=16)
    actions = np.concatenate([episode.frames["action"] for episode in generate_episodes()])
    frame_indices = np.random.default_rng(0).permutation(len(actions))
    decoded_actions = [
        Plan.from_segment(segment, targets.action_range).evaluate(0) for segment in targets.get_segments(frame_indices)
    ]
    assert np.abs(decoded_actions - actions[frame_indices]).max() <= 0.0021


@pytest.fixture(scope="module")
def output_directory(dataset_root, tiny_options, tmp_path_factory):
    """A B-spline ACT after 150 training steps, with an intermediate checkpoint at step 140."""
    options = tiny_options["act"] | {"bspline": True, "use_vae": False, "cosine_decay": True, "optimizer_lr": 1e-2}
    return train_policy(dataset_root, tmp_path_factory.mktemp("bspline") / "run", 150, options, "--save_freq=140")


def predict_first_actions(checkpoint_path, side):
    return load_checkpoint(checkpoint_path).infer_plan([make_frame(side, seed=99)]).evaluate([0, 1, 2])


@pytest.mark.parametrize("side", [-1, 1])
def test_policy_learns_segments(output_directory, side):
    pan_and_gripper = predict_first_actions(output_directory, side)[:, ::2]
    assert pan_and_gripper == pytest.approx(np.array([[side, GRIPPER_POSITION]] * 3), abs=0.15)


def test_resumed_training_matches_uninterrupted_training(output_directory, tmp_path):
    config_path = output_directory / "checkpoints/000140/pretrained_model/train_config.json"
    run_lerobot_train(f"--config_path={config_path}", "--resume=true", f"--output_dir={tmp_path / 'resumed'}")
    expected_actions = predict_first_actions(output_directory, side=1)
    assert predict_first_actions(tmp_path / "resumed", side=1) == pytest.approx(expected_actions, abs=0.15)
