"""`taxel reproduce`: evaluates the shipped bundles and compares them with the paper's tables."""

import argparse
from pathlib import Path

from taxel_core.io.files import check_writable
from taxel_learn.paper_tables import TABLES
from taxel_tools import options
from taxel_tools.reporting.output_files import write_json


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the command's arguments."""
    parser.add_argument(
        "--tables", nargs="+", choices=TABLES, default=list(TABLES), help="tables to reproduce (default: all)"
    )
    parser.add_argument(
        "--episodes", type=options.parse_positive_int, help="number of episodes per row (default: as in the paper)"
    )
    parser.add_argument("--json", type=Path, metavar="FILE", help="also write the tables to this file")
    options.add_force_option(parser)
    options.add_threads_option(parser)


def run(arguments: argparse.Namespace) -> None:
    """Print each table in Markdown."""
    if arguments.json:
        check_writable(arguments.json, overwrite=arguments.force)

    from taxel_tools.reporting.score_tables import evaluate_paper_table

    thread_count = options.use_threads(arguments)
    print("Means with 95% intervals. The paper's values come from its own scenes, in another simulator.")
    results = {}
    for table_number in arguments.tables:
        table = TABLES[table_number]
        print(f"\nTable {table_number}: {table.title}\n")
        results[table_number] = evaluate_paper_table(table, arguments.episodes, thread_count)
    if arguments.json:
        write_json(arguments.json, results, overwrite=arguments.force)
