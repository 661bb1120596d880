"""Polling for a condition that another thread or process establishes."""

import time


def wait_until(condition, timeout_s=10.0, poll=lambda: time.sleep(0.01)):
    """Call `poll` until `condition()` is truthy, and return that value. Fail after `timeout_s`."""
    deadline_s = time.monotonic() + timeout_s
    while not (value := condition()):
        assert time.monotonic() < deadline_s, f"the condition did not hold within {timeout_s} s"
        poll()
    return value
