"""Messages to the terminal that several commands share."""

import sys
from collections.abc import Iterable


def print_warnings(messages: Iterable[str]) -> None:
    """Print each message to standard error."""
    for message in messages:
        print(f"Warning: {message}.", file=sys.stderr)
