"""The entry points of `taxel-lerobot-record` and `taxel-lerobot-run`.

They accept the same robot, camera and teleoperator options as LeRobot's own commands.
"""

import sys
from collections.abc import Callable
from pathlib import Path

import lerobot.scripts.lerobot_record  # noqa: F401 (It registers LeRobot's robots, cameras and teleoperators.)
from draccus.utils import DraccusException
from lerobot.configs import parser
from lerobot.utils.import_utils import register_third_party_plugins
from lerobot.utils.utils import init_logging

from lerobot_policy_taxel.robot.record import record_dataset
from lerobot_policy_taxel.robot.run import run_policy
from taxel_core.errors import TaxelError

_INTERRUPTED_EXIT_STATUS = 130  # 128 + SIGINT.


def record_main() -> int:
    """Run `taxel-lerobot-record`, and return its exit status."""
    return _run_command(record_dataset)


def run_main() -> int:
    """Run `taxel-lerobot-run`, and return its exit status."""
    return _run_command(run_policy)


def _run_command[ConfigT](command: Callable[[ConfigT], None]) -> int:
    """Call `command` with a config parsed from `sys.argv`. LeRobot takes the config's class from the annotation."""
    register_third_party_plugins()
    init_logging()
    try:
        parse_and_run = parser.wrap()(command)
        parse_and_run()
    except KeyboardInterrupt:
        return _INTERRUPTED_EXIT_STATUS
    except (TaxelError, DraccusException, OSError, RuntimeError) as error:  # LeRobot's devices raise the last two.
        print(f"{Path(sys.argv[0]).name}: {error}", file=sys.stderr)
        return 1
    return 0
