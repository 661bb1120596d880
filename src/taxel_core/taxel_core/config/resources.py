"""The paths of the shipped profiles, models and calibrations, for every installation method."""

import os
from pathlib import Path

from taxel_core.errors import FileAccessError, InvalidArgumentError, MissingDependencyError
from taxel_core.sensors import DEFAULT_SENSOR, SENSORS


def get_share_directory() -> Path:
    """Return the directory that contains `config/` and `models/`, in a colcon install, a pip install or a checkout.

    Raises:
        MissingDependencyError: If the package taxel_bringup is not installed.
    """
    ancestors = Path(__file__).resolve().parents
    ament_prefixes = [Path(prefix) for prefix in os.environ.get("AMENT_PREFIX_PATH", "").split(os.pathsep) if prefix]
    install_directories = [prefix / "share" / "taxel_bringup" for prefix in (*ament_prefixes, *ancestors)]
    for directory in (*install_directories, *ancestors):
        if (directory / "config" / DEFAULT_SENSOR.emulated_calibration_file).is_file():
            return directory
    raise MissingDependencyError("cannot find the package taxel_bringup; source the workspace's install/setup.bash")


def get_shipped_model_path(task: str) -> Path:
    """Return the path of the policy bundle that is shipped for `task`.

    Raises:
        FileAccessError: If no bundle is shipped for `task`.
    """
    path = get_share_directory() / "models" / f"{task}.pt"
    if not path.is_file():
        raise FileAccessError(f"no policy is shipped for task {task}; specify a bundle created by `taxel export`")
    return path


def get_emulated_calibration_path(sensor: str = DEFAULT_SENSOR.name) -> Path:
    """Return the path of the calibration file of the emulated pads.

    Raises:
        InvalidArgumentError: If `sensor` is not a value of `SensorName`.
    """
    if sensor not in SENSORS:
        raise InvalidArgumentError(f"sensor must be one of {', '.join(SENSORS)}, got {sensor!r}")
    return get_share_directory() / "config" / SENSORS[sensor].emulated_calibration_file


def get_state_directory() -> Path:
    """Return the directory for state that persists between runs, such as the last baseline."""
    return Path(os.environ.get("ROS_HOME") or "~/.ros").expanduser() / "taxel"
