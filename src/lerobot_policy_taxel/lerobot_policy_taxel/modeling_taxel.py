"""The policy classes. LeRobot finds this module by its name, and each class by the name of its config."""

from lerobot_policy_taxel.policies.act import TaxelACTPolicy
from lerobot_policy_taxel.policies.diffusion import TaxelDiffusionPolicy
from lerobot_policy_taxel.policies.smolvla import TaxelSmolVLAPolicy

__all__ = ["TaxelACTPolicy", "TaxelDiffusionPolicy", "TaxelSmolVLAPolicy"]
