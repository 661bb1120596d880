"""Keyboard events and termination signals, and a fixed-rate loop that they can end."""

import gc
import signal
import time
from collections.abc import Iterator
from enum import StrEnum
from typing import Self

from lerobot.utils.cycle_timer import CycleTimer
from lerobot.utils.keyboard_input import init_keyboard_listener

_TERMINATION_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


class KeyEvent(StrEnum):
    """The flags that LeRobot's keyboard listener sets."""

    EXIT_EARLY = "exit_early"
    RERECORD_EPISODE = "rerecord_episode"
    STOP_RECORDING = "stop_recording"


class OperatorInput:
    """A context in which LeRobot's keyboard listener runs, and a termination signal only sets a flag.

    A signal therefore cannot interrupt a write. A second SIGINT goes to the previous handler.

    Attributes:
        is_interrupted: Whether a termination signal has arrived.
    """

    def __enter__(self) -> Self:
        self._listener, self._event_flags = init_keyboard_listener()
        self.is_interrupted = False
        self._previous_handlers = {}
        for signal_number in _TERMINATION_SIGNALS:
            self._previous_handlers[signal_number] = signal.signal(signal_number, self._on_signal)
        gc.freeze()  # With PyTorch loaded, a full garbage collection takes several control periods.
        return self

    def __exit__(self, *_: object) -> None:
        gc.unfreeze()
        for signal_number, handler in self._previous_handlers.items():
            signal.signal(signal_number, handler)
        if self._listener is not None:
            self._listener.stop()

    @property
    def is_stop_requested(self) -> bool:
        """Whether a signal or the quit key has requested the end of the command."""
        return self.is_interrupted or self._event_flags[KeyEvent.STOP_RECORDING]

    def consume_event(self, event: KeyEvent) -> bool:
        """Return whether `event` has occurred since it was last consumed, and clear it."""
        has_occurred = self._event_flags[event]
        if has_occurred:  # An unconditional write could erase an event that the listener's thread has just set.
            self._event_flags[event] = False
        return has_occurred

    def iter_cycles(self, timer: CycleTimer, duration_s: float, *, can_exit_early: bool = True) -> Iterator[float]:
        """Yield the elapsed time in seconds once per period of `timer`, until `duration_s` or a stop request.

        With `can_exit_early`, `KeyEvent.EXIT_EARLY` also ends the loop. Otherwise that event is discarded.
        """
        start_time_s = time.monotonic()
        while not self.is_stop_requested:
            elapsed_s = time.monotonic() - start_time_s
            if elapsed_s >= duration_s:
                return
            is_exit_requested = self.consume_event(KeyEvent.EXIT_EARLY)
            if is_exit_requested and can_exit_early:
                return
            timer.tick()
            yield elapsed_s
            timer.wait()

    def _on_signal(self, signal_number: int, _: object) -> None:
        self.is_interrupted = True
        if signal_number == signal.SIGINT:
            signal.signal(signal.SIGINT, self._previous_handlers[signal.SIGINT])
