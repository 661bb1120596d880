"""The configuration of a new training run, from the task's defaults and the user's options."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from taxel_core.errors import InvalidArgumentError, TrainingError
from taxel_learn.training.config import TrainConfig
from taxel_sim.tasks import load_task_definition


def build_train_config(task: str, task_settings: Mapping[str, str], overrides: Mapping[str, Any]) -> TrainConfig:
    """Apply the task's `training_defaults`, and then `overrides`, to the defaults of `TrainConfig`.

    If `overrides` sets `init`, the stages before the task's last one are skipped by default.

    Raises:
        InvalidArgumentError: A value is out of range.
        TrainingError: The task's `training_defaults` have an unknown key or a wrong type.
    """
    task_defaults = load_task_definition(task, task_settings).training_defaults
    try:
        config = TrainConfig(task, dict(task_settings), **task_defaults)
        if overrides.get("init"):
            config = config.keep_last_stage()
        return replace(config, **overrides)
    except ValueError as error:
        raise InvalidArgumentError(str(error)) from error
    except TypeError as error:
        raise TrainingError(f"the training_defaults of {task} are invalid: {error}") from error
