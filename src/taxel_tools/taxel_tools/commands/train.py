"""`taxel train`: starts or resumes a training run."""

import argparse
from pathlib import Path
from typing import TYPE_CHECKING, Any

from taxel_core.errors import InvalidArgumentError, OutputExistsError
from taxel_learn.training.config import OPTION_FIELDS
from taxel_tools import options
from taxel_tools.reporting.output_files import make_timestamped_path

if TYPE_CHECKING:
    from taxel_learn.training.trainer import Trainer

_PATH_FIELD_NAMES = ("objects", "calibration", "dynamics")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the command's arguments, including one option per field of `OPTION_FIELDS`."""
    parser.epilog = "The defaults shown are those of grasp-force. A run prints the settings that apply to its task."
    options.add_task_options(parser)
    directory = parser.add_mutually_exclusive_group()
    directory.add_argument(
        "-o", "--output", type=Path, metavar="DIR", help="run directory (default: a new directory in runs/)"
    )
    directory.add_argument("--resume", type=Path, metavar="DIR", help="resume from this run's checkpoint and settings")
    parser.add_argument("--device", help="device of the network: cpu, cuda or cuda:N (default: cuda if available)")
    options.add_threads_option(parser)
    for field in OPTION_FIELDS:
        help_text = field.metadata["help"]
        if field.default != "":
            help_text += f" (default: {field.default})"
        parser.add_argument(
            _to_option_name(field.name), type=type(field.default), choices=field.metadata["choices"], help=help_text
        )


def run(arguments: argparse.Namespace) -> None:
    """Train until the last iteration. Under `torchrun`, only rank 0 prints."""
    from taxel_learn.training.checkpoint import CHECKPOINT_FILENAME
    from taxel_learn.training.defaults import build_train_config
    from taxel_learn.training.distributed import join_process_group
    from taxel_learn.training.trainer import Trainer

    thread_count = options.use_threads(arguments)
    overrides = _collect_overrides(arguments)
    is_custom_task = arguments.task not in options.TASKS
    task = str(Path(arguments.task).expanduser().resolve()) if is_custom_task else arguments.task
    run_directory = arguments.output or make_timestamped_path(Path(task).stem)
    if (run_directory / CHECKPOINT_FILENAME).exists():
        raise OutputExistsError(
            f"{run_directory} already contains a run; pass --resume {run_directory}, or choose another directory"
        )

    with join_process_group(arguments.device) as context:
        if arguments.resume:
            trainer = Trainer.resume(arguments.resume, context, thread_count, task)
            if trainer.config.task != task:
                raise InvalidArgumentError(f"{arguments.resume} is a run of {trainer.config.task}, not of {task}")
        else:
            config = build_train_config(task, dict(arguments.set), overrides)
            trainer = Trainer(config, run_directory, context, thread_count)
        if context.rank != 0:
            trainer.train()
            return
        _train_with_messages(trainer, str(context.device), arguments.task)
    task_option = f" --task {arguments.task}" if is_custom_task else ""
    print(f"Done. Next: taxel export {trainer.run_directory}{task_option} -o policy.pt")


def _collect_overrides(arguments: argparse.Namespace) -> dict[str, Any]:
    """Return the `TrainConfig` fields that were set on the command line, with paths made absolute."""
    values = vars(arguments)
    overrides = {field.name: values[field.name] for field in OPTION_FIELDS if values[field.name] is not None}
    if arguments.resume and (overrides or arguments.set):
        option_name = _to_option_name(next(iter(overrides), "set"))
        raise InvalidArgumentError(f"a resumed run keeps its settings; omit {option_name}")
    for name in _PATH_FIELD_NAMES:
        if overrides.get(name):
            overrides[name] = str(Path(overrides[name]).resolve())
    return overrides


def _train_with_messages(trainer: "Trainer", device: str, task_argument: str) -> None:
    """Print the settings and train. After Ctrl-C, print the command that resumes the run."""
    run_directory = trainer.run_directory
    print(f"Settings: {trainer.config.format_command()}")
    print(f"Training on {device} in {run_directory}. Curves: tensorboard --logdir {run_directory}", flush=True)
    try:
        trainer.train()
    except KeyboardInterrupt:
        print(f"Stopped. Resume with: taxel train {task_argument} --resume {run_directory}")
        raise


def _to_option_name(field_name: str) -> str:
    return f"--{field_name.replace('_', '-')}"
