"""A self-test of the installed Isaac Lab with known loads.

`taxel isaac` runs this module, with the name of the sensor's physics back end as the only argument.
"""

import sys
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import torch

from taxel_core.calibration import ResponseParams
from taxel_core.errors import TaxelError
from taxel_core.layout import TSF85
from taxel_sim.engines.factory import get_engine_factory
from taxel_sim.hand.mounts import FloatingHand
from taxel_sim.hand.world import HandWorld, Start
from taxel_sim.isaac.launch import SIMULATION_EXIT_STACK, get_device, get_supported_version, launch_isaac_lab
from taxel_sim.tasks.alignment.task import Alignment

_GRIP_FORCES_N = np.array([2.0, 10.0, 40.0])
_FORCE_TOLERANCE = 0.02  # A fraction of the applied force.
_RESPONSE_TOLERANCE = 0.05  # A fraction of the peak response.
_SETTLING_TIME_S = 0.5
_SENSOR_ENV_COUNT = 4


@dataclass(frozen=True)
class AccuracyResult:
    """The largest relative error of one measured quantity, and its tolerance."""

    name: str
    relative_error: float
    tolerance: float

    @property
    def is_within_tolerance(self) -> bool:
        """Whether the check passed. It fails if the error is NaN."""
        return self.relative_error <= self.tolerance

    def __str__(self) -> str:
        label = "pass" if self.is_within_tolerance else "FAIL"
        return f"{label}  {self.name}: error {self.relative_error:.1%}, tolerance {self.tolerance:.0%}"


def check_engine() -> AccuracyResult:
    """Grip a cylinder with known forces in the engine, and compare the measured pad forces."""
    env_count = len(_GRIP_FORCES_N)
    world = HandWorld(TSF85, Alignment().parts(), FloatingHand(), env_count, get_engine_factory("isaac", 1))
    world.reset(np.arange(env_count), [Start(np.eye(4), grip_force_n) for grip_force_n in _GRIP_FORCES_N])
    joint_targets = world.get_mount_joints()
    for _ in range(round(_SETTLING_TIME_S / world.step_s)):
        world.step(joint_targets)
    force_error = np.abs(world.pad_forces_n.T / _GRIP_FORCES_N - 1).max()
    return AccuracyResult(name="engine: grip force", relative_error=force_error, tolerance=_FORCE_TOLERANCE)


def check_sensor(physics: str) -> list[AccuracyResult]:
    """Load the tactile sensor with known weights on the back end `physics`, and compare its force and response."""
    physics_cfg = launch_isaac_lab(physics)
    from taxel_sim.isaac.press_scene import WEIGHTS_N, PressScene  # It imports USD, so it must follow the launch.

    scene = PressScene(physics_cfg, _SENSOR_ENV_COUNT)
    data = scene.run(_SETTLING_TIME_S)
    expected_response = scene.compute_expected_response(ResponseParams())
    force_errors = (data.normal_force_n.cpu() / torch.tensor(WEIGHTS_N) - 1).abs()
    absolute_errors = (data.response.cpu().view_as(expected_response) - expected_response).abs()
    response_errors = absolute_errors.amax(dim=-1) / expected_response.amax(dim=-1)
    return [
        AccuracyResult(
            name=f"sensor on {physics}: normal force",
            relative_error=float(force_errors.max()),
            tolerance=_FORCE_TOLERANCE,
        ),
        AccuracyResult(
            name=f"sensor on {physics}: response r",
            relative_error=float(response_errors.max()),
            tolerance=_RESPONSE_TOLERANCE,
        ),
    ]


def run_checks(physics: str) -> Iterator[AccuracyResult]:
    """Run all checks, and yield each result as soon as it is available."""
    yield check_engine()
    yield from check_sensor(physics)


def main(physics: str) -> int:
    """Print one line per check, and return the exit status."""
    results = []
    try:
        version = get_supported_version()
        print(f"Isaac Lab {version} on {get_device()}. The first run compiles kernels for several minutes.", flush=True)
        for result in run_checks(physics):
            print(result, flush=True)
            results.append(result)
    except TaxelError as error:
        print(error, file=sys.stderr, flush=True)
        return 1
    return 0 if all(result.is_within_tolerance for result in results) else 1


if __name__ == "__main__":
    with SIMULATION_EXIT_STACK:  # `SystemExit` must pass through the stack, or Isaac Sim exits with status 0.
        sys.exit(main(sys.argv[1]))
