"""Lazy import of the message types of other drivers, which are optional dependencies."""

import importlib
from types import ModuleType

from taxel_core.errors import MissingDependencyError


def import_interfaces(module_name: str) -> ModuleType:
    """Import a module of ROS interfaces, such as `control_msgs.action`.

    Raises:
        MissingDependencyError: If its package is not available.
    """
    try:
        return importlib.import_module(module_name)
    except ImportError as error:
        package_name = module_name.partition(".")[0]
        raise MissingDependencyError(f"the ROS package {package_name} is not installed, or not sourced") from error
