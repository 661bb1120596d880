"""Deferral of Ctrl-C during calls that an exception must not interrupt."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def defer_interrupts() -> Iterator[None]:
    """Delay the handlers of SIGINT and SIGTERM until the end of a `with` block.

    The `EventsExecutor` calls Python code from C++ destructors. A `KeyboardInterrupt` there aborts the process.
    """
    if threading.current_thread() is not threading.main_thread():  # Python runs handlers only in the main thread.
        yield
        return
    received_signals: list[int] = []
    previous_handlers = {
        signal_number: signal.signal(signal_number, lambda number, _: received_signals.append(number))
        for signal_number in (signal.SIGINT, signal.SIGTERM)
        if callable(signal.getsignal(signal_number))
    }
    try:
        yield
    finally:
        for signal_number, handler in previous_handlers.items():
            signal.signal(signal_number, handler)
        for number in received_signals:
            signal.raise_signal(number)
