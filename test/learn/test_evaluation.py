"""Scores, their confidence intervals, and the ranking of masks."""

import numpy as np
import pytest
import torch

from taxel_learn.evaluation import Evaluation, Score, rank_masks
from taxel_sim.tactile.observations import PadModel
from taxel_sim.tasks import load_task_definition


def test_bootstrap_interval_matches_normal_approximation():
    values = np.random.default_rng(0).normal(3, 2, 400)
    half_width = 1.96 * values.std() / np.sqrt(len(values))
    expected = (values.mean() - half_width, values.mean() + half_width)
    assert Score.from_values(values).interval == pytest.approx(expected, abs=0.015)


def test_success_rate_has_wilson_interval_even_without_failures():
    assert Score.from_values(np.ones(100)).interval == pytest.approx((100 / (100 + 1.96**2), 1), abs=1e-4)


def test_masks_are_ranked_by_ascending_error():
    assert rank_masks({"G": {"error": 2.0}, "F": {"error": 1.0}}, ()) == ["F", "G"]


def test_masks_are_ranked_by_descending_success_rate():
    scores = {"F": {"success": 0.5, "wide": None}, "G": {"success": 0.9, "wide": None}}
    assert rank_masks(scores, ["success"]) == ["G", "F"]


def test_episodes_of_different_lengths_are_each_measured_once(monkeypatch):
    monkeypatch.setattr("taxel_sim.hand.definition._MAX_EVALUATION_ENVS", 2)
    definition = load_task_definition("alignment")
    task_class = type(definition.task)
    monkeypatch.setattr(task_class, "ended", lambda _, state: state.elapsed_s > 10 * state.size_m[:, 0])
    monkeypatch.setattr(task_class, "measure", lambda _, state: {"radius_mm": 500 * state.size_m[:, 0]})

    def create_zero_controller(env):
        return lambda observation: torch.zeros(2, 6)

    evaluation = Evaluation(definition, definition.sample_episodes("test", 0, 7), 0, PadModel(), threads=1)
    score = evaluation.compute_scores(create_zero_controller)["radius_mm"]
    assert score.episodes == 7
    assert score.mean == pytest.approx(np.mean([7, 9, 11, 13, 4, 16, 18]))
