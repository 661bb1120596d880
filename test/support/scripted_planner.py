"""A planner with fixed actions, for tests of imitation runs without a network."""

from taxel_core import poses
from taxel_core.timing import POLICY_PERIOD_S

START_POSE = poses.from_vector([-0.5, -0.1, 0.3, 2.2, 2.2, 0])


class ScriptedPlanner:
    """Returns one action per period, and then repeats the last. An action of None means that there is no plan."""

    speed = 1.0

    def __init__(self, actions):
        self.actions = list(actions)
        self.observations = []

    def reset(self):
        self.observations = []

    def observe(self, time_s, observation):
        self.observations.append(observation)

    def action(self, time_s):
        step = round(time_s / POLICY_PERIOD_S)
        return self.actions[min(step, len(self.actions) - 1)]
