"""Entry point of `python -m taxel_tools`, which is equivalent to the `taxel` command."""

import sys

from taxel_tools.cli import main

sys.exit(main())
