"""Text about the state of a running graph, for `taxel status`, `start`, `mask` and `stop`."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

from taxel_core.status import PolicyStatus, RunState

if TYPE_CHECKING:
    from taxel_ros.client.diagnostics import NodeDiagnostics

# In the order of the data flow.
NODE_NAMES = ("sim_bridge", "tactile_driver", "response", "policy", "gripper", "arm", "skill")

_NOT_FAILED_RUN_STATES = (RunState.IDLE, RunState.RUNNING, RunState.SUCCEEDED, RunState.STOPPED)
_HEALTHY_MESSAGE = "ok"
# The diagnostics values that a node's line shows, if the node has them.
_VALUE_FORMATS = {
    "state": "{}",
    "mask": "mask {}",
    "force_n": "{} N",
    "samples_hz": "{} Hz",
    "real_time_factor": "{} x real time",
    "priority": "{} priority",
}


def describe_failed_run(status: PolicyStatus) -> str | None:
    """Return how the last run failed, or None if it is in progress, succeeded or was stopped, or there was none."""
    if status.state in _NOT_FAILED_RUN_STATES:
        return None
    description = f"the last run ended with the state '{status.state}'"
    if status.code:
        description += f" ({status.code})"
    return f"{description}: {status.cause}" if status.cause else description


def describe_run(status: PolicyStatus) -> str:
    """Return one line with the task and the state of the run."""
    state_description = f"{status.state}: {status.cause}" if status.cause else status.state
    return f"{status.task}: {describe_failed_run(status) or state_description}"


def describe_node(node_name: str, diagnostics: "NodeDiagnostics | None") -> str:
    """Return a node's line, and one more for each of its error and the reason why it is not ready for a run.

    Args:
        node_name: One of `NODE_NAMES`.
        diagnostics: Its latest diagnostics, or None if it has sent none.
    """
    from taxel_ros.transport.readiness import READY_CODE_KEY, READY_CODE_OK, READY_KEY

    if diagnostics is None:
        return f"{node_name:16}does not respond"
    values = diagnostics.values
    lines = [", ".join(template.format(values[key]) for key, template in _VALUE_FORMATS.items() if key in values)]
    if diagnostics.message != _HEALTHY_MESSAGE:
        lines.append(f"error: {diagnostics.message}")
    if values.get(READY_CODE_KEY, READY_CODE_OK) != READY_CODE_OK and values[READY_KEY] != diagnostics.message:
        lines.append(f"not ready: {values[READY_KEY]}")
    return f"{node_name:16}" + f"\n{'':16}".join(lines)


def find_unhealthy_nodes(diagnostics_by_node: Mapping[str, "NodeDiagnostics | None"]) -> list[str]:
    """Return the nodes that report an error or do not respond."""
    return [
        node_name
        for node_name, diagnostics in diagnostics_by_node.items()
        if diagnostics is None or diagnostics.message != _HEALTHY_MESSAGE
    ]
