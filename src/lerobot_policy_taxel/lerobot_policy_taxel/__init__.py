"""Tactile inputs and B-spline actions for LeRobot's policies. Importing this package registers the policy types."""

from lerobot_policy_taxel.configuration_taxel import TaxelACTConfig, TaxelDiffusionConfig, TaxelSmolVLAConfig

__all__ = ["TaxelACTConfig", "TaxelDiffusionConfig", "TaxelSmolVLAConfig"]
