"""Checking a command line without running it."""

import argparse
import importlib
import shlex

from taxel_ros.bringup.profiles import Profile


def assert_command_parses(line):
    """Fail unless `taxel LINE` has valid options and, for `run`, valid profile arguments."""
    name, *argv = shlex.split(line)
    parser = argparse.ArgumentParser(prog=f"taxel {line}")
    importlib.import_module(f"taxel_tools.commands.{name}").add_arguments(parser)
    parser.parse_args(argv)
    if name == "run":
        argument_names = {token.partition(":=")[0] for token in argv if ":=" in token}
        assert argument_names <= Profile(argv[0]).arguments.keys()
