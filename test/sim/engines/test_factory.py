"""Selection of an engine, and of the interpreter and version of Isaac Lab."""

import re

import pytest

from taxel_core.errors import InvalidArgumentError, MissingDependencyError
from taxel_core.layout import TSF85
from taxel_sim.engines.factory import ISAAC_PYTHON_VARIABLE, get_engine_factory
from taxel_sim.hand.mounts import FloatingHand
from taxel_sim.hand.world import build_scene
from taxel_sim.isaac.worker import start_engine
from taxel_sim.tasks.alignment import Alignment


def test_unknown_engine_is_rejected():
    with pytest.raises(InvalidArgumentError, match=r"mujoco.*isaac.*bullet"):
        get_engine_factory("bullet", 1)


def test_missing_isaac_interpreter_is_rejected(monkeypatch):
    monkeypatch.setenv(ISAAC_PYTHON_VARIABLE, "/no/python")
    with pytest.raises(InvalidArgumentError, match=f"{ISAAC_PYTHON_VARIABLE}.*/no/python"):
        get_engine_factory("isaac", 1)


@pytest.mark.parametrize(
    ("package_version", "expected_text"), [("2.3.2", "Isaac Lab 2"), ("0.54.2", "Isaac Lab 2"), ("4.0.0", "4.0.0")]
)
def test_unsupported_isaac_lab_version_is_rejected(monkeypatch, package_version, expected_text):
    monkeypatch.setattr("importlib.metadata.version", lambda _: package_version)
    with pytest.raises(MissingDependencyError, match=re.escape(expected_text)):
        start_engine(build_scene(TSF85, Alignment().parts(), FloatingHand()), 1)
