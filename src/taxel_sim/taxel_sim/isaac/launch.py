"""Version check, device selection and start-up of Isaac Lab.

No module may import USD (`pxr`) before `launch_isaac_lab`, or Isaac Sim loads that copy instead of its own.
"""

import importlib.metadata
import os
from contextlib import ExitStack

from taxel_core.errors import MissingDependencyError

_DEVICE_VARIABLE = "TAXEL_ISAAC_DEVICE"
_VISUALIZER_VARIABLE = "TAXEL_ISAAC_VISUALIZER"
# The `isaaclab` package of Isaac Lab 3.0 has version 3.0 as a wheel, and version 28.0 in the source tree.
_SUPPORTED_VERSION_PREFIXES = ("3.0.", "28.0.")
_LEGACY_VERSION_PREFIXES = ("0.", "1.", "2.")

# Keeps the simulator open, because Isaac Sim cannot start twice. With Isaac Sim, closing it exits the process.
SIMULATION_EXIT_STACK = ExitStack()


def get_supported_version() -> str:
    """Return the installed version of Isaac Lab.

    Raises:
        MissingDependencyError: Isaac Lab is not installed, or its version is not supported.
    """
    try:
        version = importlib.metadata.version("isaaclab")
    except importlib.metadata.PackageNotFoundError as error:
        raise MissingDependencyError(
            "Isaac Lab is not installed in this Python environment; see docs/how-to/isaac.md"
        ) from error
    if version.startswith(_LEGACY_VERSION_PREFIXES):
        raise MissingDependencyError(
            f"Isaac Lab 2 or older (package version {version}) is not supported, because its different quaternion "
            "order and contact forces would give wrong results without an error; install Isaac Lab 3.0"
        )
    if not version.startswith(_SUPPORTED_VERSION_PREFIXES):
        raise MissingDependencyError(f"Isaac Lab {version} is not supported; install Isaac Lab 3.0")
    return version


def get_device() -> str:
    """Return the physics device: TAXEL_ISAAC_DEVICE if it is set, else this process's GPU, else the CPU."""
    import torch

    requested_device = os.environ.get(_DEVICE_VARIABLE)
    if requested_device:
        return requested_device
    if torch.cuda.is_available():
        return f"cuda:{os.environ.get('LOCAL_RANK', 0)}"
    return "cpu"


def launch_isaac_lab(physics: str = "newton_mjwarp") -> object:
    """Start the back end named `physics` and the visualizer in TAXEL_ISAAC_VISUALIZER.

    Returns:
        The back end's `PhysicsCfg`, for `SimulationCfg.physics`.

    Raises:
        MissingDependencyError: No supported version of Isaac Lab is installed.
    """
    get_supported_version()
    from isaaclab.app import launch_simulation
    from isaaclab.physics import PhysicsCfg

    options = {"physics": physics, "device": get_device(), "visualizer": os.environ.get(_VISUALIZER_VARIABLE)}
    return SIMULATION_EXIT_STACK.enter_context(launch_simulation(PhysicsCfg(), options))
