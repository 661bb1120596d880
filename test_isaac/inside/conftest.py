"""Fixtures for the tests that run in Isaac Lab's Python environment."""

import pytest

from taxel_sim.isaac.launch import launch_isaac_lab


@pytest.fixture
def physics_cfg():
    """Launches Isaac Lab, and yields the back end's config. The test may create one simulation."""
    yield launch_isaac_lab()
    from isaaclab.sim import SimulationContext

    SimulationContext.clear_instance()
