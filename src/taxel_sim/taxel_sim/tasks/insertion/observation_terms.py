"""The observation terms of `insertion`, which amplify the small signs of contact in the proprioception."""

import math

import torch
from torch import Tensor, nn

from taxel_core.hand import HandScales
from taxel_sim.tasks.insertion.parts import TILT_RAD

_ACTION_LAG_FRACTION = 0.45  # The part of an action that a hand in free space has yet to execute at the next step.
_DEFLECTION_GAINS = (0.7, 0.7, 0.4, 1.5, 1.5, 4.0)
_DESCENT_GAIN = 4
_POSITION_GAIN = 2


class InsertionObservationTerms(nn.Module):
    """Maps the proprioception (n, 25) to nine terms.

    - Six: the deflection that contact causes, which is the tracking error minus the lag of the last action.
    - One: the descent rate relative to the fixture's sloping face, which shows the drop into the mouth.
    - Two: the horizontal position relative to the teacher's landing point.

    Args:
        scales: The task's scales.
        landing_m: The x and y of the landing point in the task frame.
    """

    tracking_steps: Tensor  # Converts the tracking error to the units of an action.
    gains: Tensor

    def __init__(self, scales: HandScales, landing_m: float) -> None:
        super().__init__()
        ratios = [tracking / step for tracking, step in zip(scales.tracking, scales.step, strict=True)]
        self.register_buffer("tracking_steps", torch.tensor(ratios).repeat_interleave(3), persistent=False)
        self.register_buffer("gains", torch.tensor(_DEFLECTION_GAINS), persistent=False)
        # These are attributes because TorchScript cannot read module-level constants.
        self.action_lag_fraction = _ACTION_LAG_FRACTION
        self.descent_gain = _DESCENT_GAIN
        self.position_gain = _POSITION_GAIN
        self.face_slope = math.tan(TILT_RAD)
        self.landing_position = landing_m / scales.pose[0]

    def forward(self, proprioception: Tensor) -> Tensor:
        """Return the terms, shape (n, 9)."""
        pose, velocity, tracking_error, last_action = proprioception[:, :24].chunk(4, dim=1)
        deflection = (tracking_error * self.tracking_steps).sub_(last_action, alpha=self.action_lag_fraction)
        velocity_y = velocity.narrow(1, 1, 1)
        velocity_z = velocity.narrow(1, 2, 1)
        descent = torch.tanh(self.descent_gain * velocity_z.sub(velocity_y, alpha=self.face_slope))
        position = self.position_gain * (pose[:, :2] - self.landing_position)
        return torch.cat([deflection * self.gains, descent, position], dim=1)
