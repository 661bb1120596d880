"""Work that would otherwise delay the start of a run beyond its first step."""

from taxel_core.calibration import Calibration
from taxel_core.force import ForceEstimator
from taxel_core.hand import HandScales
from taxel_core.status import TactileStatus
from taxel_core.verification.part_pose import get_part_pose_estimator


def precompute_estimators(scales: HandScales | None, tactile_status: TactileStatus) -> None:
    """Fill the caches of the estimators that a run creates. Call this whenever an argument changes.

    Args:
        scales: The scales of the next run's task, or None if it has none.
        tactile_status: The source of the calibration. Without one, no run can start and nothing is computed.
    """
    if tactile_status.calibration is None:
        return
    calibration = Calibration.from_dict(tactile_status.calibration)
    ForceEstimator(calibration.layout, calibration.params)
    if scales and scales.goal:
        get_part_pose_estimator(calibration.layout, calibration.params, scales.tip_m, scales.goal.part_length_m)
