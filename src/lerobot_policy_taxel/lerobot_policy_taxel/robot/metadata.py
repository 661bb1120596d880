"""The hardware metadata that a recording stores, and that a run compares with its checkpoint's."""

from lerobot_policy_taxel.robot.arm import LeRobotArm
from lerobot_policy_taxel.robot.pads import PadsConfig


def build_hardware_metadata(arm: LeRobotArm, pads_config: PadsConfig) -> dict[str, object]:
    """Return the settings that determine the meaning of a frame's values."""
    return arm.metadata | {"calibrated_pads": pads_config.calibration is not None}
