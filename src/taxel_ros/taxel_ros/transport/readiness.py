"""The keys on `/diagnostics` with which a node reports whether a run could start."""

from rclpy.subscription import Subscription

from taxel_core.faults import Fault, FaultCode

READY_KEY = "ready"  # "yes", or the message of the fault.
READY_CODE_KEY = "ready_code"  # `READY_CODE_OK`, or the code of the fault.
READY_CODE_OK = "ok"


def encode_readiness(start_fault: Fault | None) -> dict[str, str]:
    """Return the diagnostics values for a node that is ready unless there is a `start_fault`."""
    if start_fault is None:
        return {READY_KEY: "yes", READY_CODE_KEY: READY_CODE_OK}
    return {READY_KEY: start_fault.message, READY_CODE_KEY: start_fault.code}


def find_connection_fault(subscription: Subscription) -> Fault | None:
    """Return a fault if DDS has not matched any publisher to `subscription`."""
    if subscription.get_publisher_count():
        return None
    return Fault(FaultCode.NOT_CONNECTED, f"{subscription.topic_name} has no publisher")
