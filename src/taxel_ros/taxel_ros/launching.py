"""Conversion of a profile to a launch description for `ros2 launch`."""

import atexit
import shutil
import tempfile
from pathlib import Path

from launch.actions import DeclareLaunchArgument, ExecuteProcess, OpaqueFunction
from launch.events.process import ProcessExited
from launch_ros.actions import Node
from launch_ros.substitutions import ExecutableInPackage

from launch import LaunchContext, LaunchDescription
from taxel_core.errors import GraphError
from taxel_ros.bringup.profiles import ProcessSpec, ProcessType, Profile, is_fatal_exit

_RESPAWN_DELAY_S = 1.0


def describe(name: str) -> LaunchDescription:
    """Build the launch description of a profile.

    Args:
        name: The profile: `sensor`, `sim`, `real` or `hil`.

    Returns:
        A description that declares the profile's arguments and starts its processes.
    """
    profile = Profile(name)

    def create_actions(context: LaunchContext) -> list[ExecuteProcess]:
        temporary_directory = tempfile.mkdtemp(prefix="taxel-")
        atexit.register(shutil.rmtree, temporary_directory, ignore_errors=True)
        overrides = {key: text for key, text in context.launch_configurations.items() if key in profile.arguments}
        return [_create_action(spec) for spec in profile.build_processes(overrides, Path(temporary_directory))]

    declarations = [
        DeclareLaunchArgument(key, default_value=argument.default_text, description=argument.description)
        for key, argument in profile.arguments.items()
    ]
    # The actions are created first: the declarations fill in their defaults, which would override the site file.
    return LaunchDescription([OpaqueFunction(function=create_actions), *declarations])


def _create_action(spec: ProcessSpec) -> ExecuteProcess:
    options = {
        "additional_env": spec.environment,
        "output": "screen",
        "on_exit": _on_process_exit,
        "respawn": True,
        "respawn_delay": _RESPAWN_DELAY_S,
    }
    match spec.process_type:
        case ProcessType.NODE:
            return Node(package="taxel_ros", executable=spec.name, ros_arguments=spec.arguments, **options)
        case ProcessType.LAUNCH:
            return ExecuteProcess(cmd=["ros2", "launch", *spec.arguments], name=spec.name, **options)
        case ProcessType.TAXEL:
            executable = ExecutableInPackage("taxel", "taxel_tools")
            return ExecuteProcess(cmd=[executable, *spec.arguments], name=spec.name, **options)


def _on_process_exit(event: ProcessExited, context: LaunchContext) -> None:
    """Raise after a fatal exit, which shuts the graph down and makes `ros2 launch` exit non-zero."""
    if is_fatal_exit(event.returncode) and not context.is_shutdown:
        raise GraphError(f"{event.process_name} failed with exit code {event.returncode}; see its error message above")
