"""`taxel export`: converts the checkpoint of a training run to a policy bundle."""

import argparse
from pathlib import Path

from taxel_core.io.files import check_writable
from taxel_tools import options


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the command's arguments."""
    parser.add_argument("run", type=Path, help="directory of a `taxel train` run, finished or not")
    parser.add_argument("-o", "--output", type=Path, help="bundle to write (default: policy.pt in the run directory)")
    parser.add_argument("--task", default="", metavar="FILE", help="the .py file, if the run is of a custom task")
    options.add_force_option(parser)
    options.add_threads_option(parser)


def run(arguments: argparse.Namespace) -> None:
    """Write the bundle."""
    from taxel_learn.training.export import export_bundle
    from taxel_learn.training.trainer import Trainer

    bundle_path = arguments.output or arguments.run / "policy.pt"
    check_writable(bundle_path, overwrite=arguments.force)
    trainer = Trainer.resume(arguments.run, threads=options.use_threads(arguments), task_file=arguments.task)
    bundle_info = export_bundle(trainer, bundle_path, overwrite=arguments.force)
    print(f"Wrote {bundle_path}. Its recommended mask is {bundle_info.recommended_mask}.")
    print(f"Next: taxel eval {trainer.config.task} --model {bundle_path}")
