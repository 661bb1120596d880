"""The simulator's own result of a trial, which does not depend on what the robot reports."""

import json

from geometry_msgs.msg import WrenchStamped
from std_msgs.msg import String

from taxel_core.gripper_geometry import MIN_GRIP_FORCE_N
from taxel_core.policy.grasp_force import GRASP_FORCE_TASK
from taxel_core.status import RunState
from taxel_ros.client.graph_client import GraphClient
from taxel_ros.transport import topics


class GroundTruthMonitor:
    """Tracks the simulator's state while the policy runs. What a script does after the run does not count.

    Attributes:
        succeeded: Whether the goal of a hand task was reached, or the object of `grasp-force` was held, in the last
            sample of a run. None without a sample, or if the task does not define success.
    """

    def __init__(self, client: GraphClient) -> None:
        self.succeeded: bool | None = None
        self._client = client
        if client.policy.task == GRASP_FORCE_TASK:
            client.subscribe(WrenchStamped, topics.TRUE_FORCE, self._on_grip_force)
        else:
            client.subscribe(String, topics.GROUND_TRUTH, self._on_ground_truth)

    def _on_grip_force(self, message: WrenchStamped) -> None:
        if self._client.policy.state == RunState.RUNNING:
            self.succeeded = message.wrench.force.z >= MIN_GRIP_FORCE_N

    def _on_ground_truth(self, message: String) -> None:
        if self._client.policy.state == RunState.RUNNING:
            self.succeeded = json.loads(message.data)["succeeded"]
