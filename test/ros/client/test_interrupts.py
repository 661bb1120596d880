"""Deferral of Ctrl-C."""

import signal
from concurrent.futures import ThreadPoolExecutor

import pytest

from taxel_ros.client.interrupts import defer_interrupts


@pytest.fixture
def interrupt_handler():
    """Python's default handler of SIGINT, which a background job lacks."""
    previous_handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield signal.default_int_handler
    signal.signal(signal.SIGINT, previous_handler)


def test_interrupt_is_raised_after_the_block(interrupt_handler):
    has_completed = False
    with pytest.raises(KeyboardInterrupt), defer_interrupts():
        signal.raise_signal(signal.SIGINT)
        has_completed = True
    assert has_completed
    assert signal.getsignal(signal.SIGINT) is interrupt_handler


def test_block_runs_in_worker_thread():
    def run_block():
        with defer_interrupts():
            return True

    with ThreadPoolExecutor(1) as pool:
        assert pool.submit(run_block).result()
