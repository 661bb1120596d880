"""The goals and regions of `alignment` and `insertion`. They follow from the scales that a bundle stores."""

import math
from dataclasses import replace

from taxel_core.config.resources import get_shipped_model_path
from taxel_core.hand import HandScales
from taxel_core.policy.bundle import Bundle
from taxel_core.verification.goal import Goal, Region

CYLINDER_LENGTH_M = 0.08
ALIGNMENT_TOLERANCE_M = 0.002
ALIGNMENT_TOLERANCE_RAD = math.radians(2)
GRIP_BELOW_TOP_MM = 10.0  # From the peg's top to the pads' centre.
INSERTION_ADVANCE_MARGIN_MM = 4  # `advance_m` is the bore's depth minus this.

# A run starts up to 18 mm and 6° from the nominal pose, and cancels a grasp error of up to 5 mm and 30°.
_ALIGNMENT_REGION = Region(lateral_m=0.02, backward_m=0.02, forward_m=0.02, rotation_rad=math.radians(45))
# The mouth is up to 25 mm from the tip, which is up to 21 mm from its nominal position, and the bore is tilted.
_INSERTION_LATERAL_M = 0.06
_MAX_PEG_TILT_RAD = math.radians(20)  # The bore is tilted by 10°. A peg that is wedged in its mouth leans further.
_INSERTION_BACKWARD_M = 0.02  # The hand hovers 5 mm above its start.
_INSERTION_APPROACH_M = 0.04  # The mouth is up to 30 mm below the nominal tip, and the target leads by 10 mm.


def add_shipped_goal(task: str, scales: HandScales) -> HandScales:
    """Return `scales` with the goal and the region of the shipped task named `task`, unless it has its own."""
    if task == "alignment":
        goal = Goal(CYLINDER_LENGTH_M, position_m=ALIGNMENT_TOLERANCE_M, tilt_rad=ALIGNMENT_TOLERANCE_RAD)
        region = _ALIGNMENT_REGION
    elif task == "insertion" and scales.advance_m > 0:
        bore_depth_m = scales.advance_m + INSERTION_ADVANCE_MARGIN_MM / 1000
        goal = Goal(scales.tip_m + GRIP_BELOW_TOP_MM / 1000, tilt_rad=_MAX_PEG_TILT_RAD, bore_depth_m=bore_depth_m)
        region = Region(_INSERTION_LATERAL_M, _INSERTION_BACKWARD_M, bore_depth_m + _INSERTION_APPROACH_M)
    else:
        return scales
    return replace(scales, goal=scales.goal or goal, region=scales.region or region)


def load_shipped_scales(task: str) -> HandScales | None:
    """Return the scales of the shipped hand task named `task`, with its goal. None if there is no such task."""
    if task not in ("alignment", "insertion"):
        return None
    return add_shipped_goal(task, HandScales.from_dict(Bundle(get_shipped_model_path(task)).info.scales))
