"""Signal handling for the clean shutdown of long-running commands."""

import signal


def install_interrupt_handlers() -> None:
    """Make SIGINT and SIGTERM raise `KeyboardInterrupt`, even in a shell's background job, which ignores SIGINT."""
    for signal_number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(signal_number, signal.default_int_handler)
