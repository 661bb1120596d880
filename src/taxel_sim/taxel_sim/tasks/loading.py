"""Loading of a shipped task by its name, or of a user's task from its Python file."""

import importlib.util
import inspect
import sys
import traceback
from collections.abc import Mapping
from pathlib import Path
from types import ModuleType
from typing import Any

from taxel_core.config.dynamics import Dynamics
from taxel_core.errors import InvalidArgumentError, SimulationError
from taxel_core.policy.bundle import Bundle
from taxel_core.policy.grasp_force import GRASP_FORCE_TASK
from taxel_sim.hand.definition import HandTaskDefinition
from taxel_sim.hand.task import HandTask
from taxel_sim.task_definition import TaskDefinition
from taxel_sim.tasks.alignment import Alignment
from taxel_sim.tasks.grasp_force.definition import GraspTaskDefinition
from taxel_sim.tasks.insertion import Insertion
from taxel_sim.tasks.parameters import convert_parameters

_HAND_TASK_CLASSES: dict[str, type[HandTask]] = {Alignment.name: Alignment, Insertion.name: Insertion}
HAND_TASKS = tuple(_HAND_TASK_CLASSES)
SHIPPED_TASKS = (GRASP_FORCE_TASK, *HAND_TASKS)


def load_task(name_or_path: str | Path, settings: Mapping[str, str] | None = None) -> HandTask:
    """Load a hand task.

    Args:
        name_or_path: One of `HAND_TASKS`, or the path of a Python file that defines one subclass of `HandTask`. The
            file is executed.
        settings: Values for the task's parameters, as text by name, like `BundleInfo.task_settings`.

    Raises:
        InvalidArgumentError: There is no such task or parameter, or a parameter's value is invalid.
        SimulationError: The file raises an exception, or does not define exactly one complete task.
    """
    if name_or_path in HAND_TASKS:
        task_class = _HAND_TASK_CLASSES[str(name_or_path)]
    else:
        task_class = _load_task_class(Path(name_or_path))
    parameters = convert_parameters(task_class, settings or {})
    try:
        return task_class(**parameters)
    except TypeError as error:  # For example, an abstract method is not implemented.
        raise SimulationError(f"cannot create the task {name_or_path}: {error}") from error
    except ValueError as error:  # The task rejects a parameter.
        raise InvalidArgumentError(f"cannot create the task {name_or_path}: {error}") from error


def load_task_definition(
    name_or_path: str,
    settings: Mapping[str, str] | None = None,
    mesh_directory: str | Path | None = None,
    scales: Mapping[str, Any] | None = None,
    dynamics_path: str | Path | None = None,
) -> TaskDefinition:
    """Load any task, for training or evaluation.

    Args:
        name_or_path: One of `SHIPPED_TASKS`, or the path of a task file.
        settings: For a hand task: values for its parameters, as in `load_task`.
        mesh_directory: For `grasp-force`: meshes to use instead of the generated shapes.
        scales: The scales of the bundle to evaluate. The default is the task's own.
        dynamics_path: A file of `taxel identify`. The default is the nominal robot.

    Raises:
        InvalidArgumentError: An argument is invalid, or does not apply to the task.
        SimulationError: The task file is invalid.
    """
    if name_or_path == GRASP_FORCE_TASK:
        if settings:
            raise InvalidArgumentError(f"{name_or_path} has no parameters, got {', '.join(settings)}")
        directory = Path(mesh_directory) if mesh_directory else None
        return GraspTaskDefinition(directory, scales, Dynamics.load(dynamics_path))
    if mesh_directory:
        raise InvalidArgumentError(f"--objects applies only to {GRASP_FORCE_TASK}; {name_or_path} defines its own part")
    return HandTaskDefinition(load_task(name_or_path, settings), scales, Dynamics.load(dynamics_path))


def load_bridge_task_definition(
    name_or_path: str, bundle_path: str | Path | None, mesh_directory: str | Path | None
) -> TaskDefinition:
    """Load a task from the parameters of `sim_bridge`. An argument that does not apply to the task is ignored.

    Args:
        name_or_path: One of `SHIPPED_TASKS`, or the path of a task file.
        bundle_path: For a hand task: the bundle whose task parameters to use. Empty for the task's defaults.
        mesh_directory: For `grasp-force`: the meshes to grasp. Empty for the generated test shapes.
    """
    if name_or_path == GRASP_FORCE_TASK:
        return load_task_definition(name_or_path, mesh_directory=mesh_directory)
    settings = Bundle(bundle_path).info.task_settings if bundle_path else None
    return load_task_definition(name_or_path, settings)


def _load_task_class(path: Path) -> type[HandTask]:
    """Execute a task file, and return the one subclass of `HandTask` that it defines. Imported ones do not count."""
    module = _import_task_file(path)
    task_classes = [
        value
        for value in vars(module).values()
        if inspect.isclass(value) and issubclass(value, HandTask) and value.__module__.startswith(module.__name__)
    ]
    if len(task_classes) != 1:
        raise SimulationError(f"{path} must define one subclass of HandTask, but defines {len(task_classes)}")
    task_class = task_classes[0]
    if not hasattr(task_class, "name") or task_class.name == GRASP_FORCE_TASK:
        raise SimulationError(f"{task_class.__name__} in {path} must set `name`, to anything but {GRASP_FORCE_TASK!r}")
    return task_class


def _import_task_file(path: Path) -> ModuleType:
    module_name = f"taxel_task_{path.stem.replace('-', '_')}"
    spec = importlib.util.spec_from_file_location(module_name, path.expanduser())
    if spec is None or spec.loader is None or not path.expanduser().is_file():
        raise InvalidArgumentError(
            f"task must be one of {', '.join(SHIPPED_TASKS)}, or an existing .py file, got {str(path)!r}"
        )
    module = importlib.util.module_from_spec(spec)
    sys.modules[spec.name] = module  # TorchScript looks up the source of the observation terms there.
    try:
        spec.loader.exec_module(module)
    except Exception as error:
        frames = [frame for frame in traceback.extract_tb(error.__traceback__) if frame.filename == spec.origin]
        location = f"{path}, line {frames[-1].lineno}" if frames else str(path)
        raise SimulationError(f"{location}: {type(error).__name__}: {error}") from error
    return module
