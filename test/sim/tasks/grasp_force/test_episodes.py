"""The distribution of the test episodes of `grasp-force`."""

import numpy as np
import pytest

from taxel_sim.objects.height_maps import generate_shapes
from taxel_sim.tasks.grasp_force.episodes import sample_numbered_episode


@pytest.fixture(scope="module")
def episodes():
    shapes = generate_shapes("test")
    return [sample_numbered_episode(shapes, 0, number) for number in range(2000)]


def test_stiffness_is_log_uniform_over_the_task_range(episodes):
    stiffnesses_n_per_mm = [episode.stiffness_n_per_mm for episode in episodes]
    assert np.percentile(stiffnesses_n_per_mm, [0, 50, 100]) == pytest.approx([0.5, 2.5, 12.5], rel=0.08)


def test_targets_span_the_task_range(episodes):
    targets_n = [episode.target_n for episode in episodes]
    assert (min(targets_n), max(targets_n)) == pytest.approx((2, 40), abs=0.2)


def test_targets_require_at_most_40_mm_of_compression(episodes):
    assert max(episode.target_n / episode.stiffness_n_per_mm for episode in episodes) <= 40


def test_latency_is_nominal(episodes):
    assert {episode.latency_s for episode in episodes} == {0.1}
