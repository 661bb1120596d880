"""`taxel trials`: runs or resumes a study, and prints its success rates."""

import argparse
import sys
from pathlib import Path

from taxel_core.errors import InvalidArgumentError
from taxel_core.io.files import check_writable, write_text
from taxel_tools import options
from taxel_tools.signals import install_interrupt_handlers
from taxel_tools.trials.ledger import Evaluator, Ledger, open_study
from taxel_tools.trials.plan import StudyPlan

_STUDY_FILE_SUFFIXES = (".yaml", ".yml")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the command's arguments."""
    parser.add_argument(
        "study", type=Path, help="a study's YAML file, to run or resume it; or its directory, to print the results"
    )
    parser.add_argument(
        "-o", "--output", type=Path, metavar="DIR", help="study directory (default: the file's path without .yaml)"
    )
    parser.add_argument(
        "--judge",
        choices=[Evaluator.OPERATOR.value, Evaluator.RUN.value],
        help="who decides whether a trial succeeded (default: operator on a real robot); in simulation, run goes by "
        "the true state",
    )
    parser.add_argument("--csv", type=Path, metavar="FILE", help="also write the results table to this file")
    options.add_namespace_option(parser)
    options.add_force_option(parser)


def run(arguments: argparse.Namespace) -> None:
    """Run the remaining trials if a study file is given, then print the results."""
    if arguments.csv:
        check_writable(arguments.csv, overwrite=arguments.force)
    study_directory = arguments.study
    if arguments.study.suffix.lower() in _STUDY_FILE_SUFFIXES:
        study_directory = arguments.output or arguments.study.with_suffix("")
        with open_study(study_directory, StudyPlan.load(arguments.study)) as ledger:
            if ledger.get_remaining_trials():
                _run_remaining_trials(ledger, arguments)

    from taxel_tools.tables import format_csv
    from taxel_tools.trials.summary import CSV_COLUMNS, format_table, summarize_results

    ledger = Ledger(study_directory)
    rows = summarize_results(ledger.plan, ledger.results)
    print(f"{len(ledger.results)} of {ledger.plan.trial_count} trials. Successes, success rate [95% interval]")
    print(format_table(rows))
    if arguments.csv:
        content = format_csv([CSV_COLUMNS, *(row.to_csv_cells() for row in rows)])
        write_text(arguments.csv, content, overwrite=arguments.force)


def _run_remaining_trials(ledger: Ledger, arguments: argparse.Namespace) -> None:
    from taxel_ros.client import GraphClient
    from taxel_tools.trials.runner import Study

    has_terminal = sys.stdin.isatty()
    evaluator = Evaluator(arguments.judge) if arguments.judge else None
    if evaluator == Evaluator.OPERATOR and not has_terminal:
        raise InvalidArgumentError("--judge operator requires a terminal")

    install_interrupt_handlers()
    with GraphClient(arguments.namespace) as client:
        study = Study(client, ledger, input if has_terminal else None, evaluator)
        for trial in ledger.get_remaining_trials():
            result = study.run_trial(trial)
            label = "success" if result.succeeded else "failure"
            print(f"Trial {trial.number}, {trial.condition}, {trial.mask}: {label} ({result.outcome})", flush=True)
