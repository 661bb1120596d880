"""`taxel isaac`: runs the Isaac Lab self-test in Isaac Lab's own Python environment."""

import argparse
import subprocess

from taxel_core.errors import SimulationError
from taxel_sim.engines.factory import find_isaac_python
from taxel_sim.engines.remote_engine import build_subprocess_environment


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the command's arguments."""
    parser.add_argument(
        "--physics",
        choices=("newton_mjwarp", "isaacsim_physx"),
        default="newton_mjwarp",
        help="physics back end of the tactile sensor; isaacsim_physx starts Isaac Sim (default: %(default)s)",
    )


def run(arguments: argparse.Namespace) -> None:
    """Run the self-test in a subprocess, which prints its own results."""
    python = find_isaac_python()
    command = [python, "-m", "taxel_sim.isaac.self_test", arguments.physics]
    exit_status = subprocess.run(command, env=build_subprocess_environment(python)).returncode
    if exit_status != 0:
        raise SimulationError(f"the self-test failed in {python}, with exit status {exit_status}")
