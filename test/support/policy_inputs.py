"""Random observations and untrained policies, for tests of the networks."""

import torch
from tensordict import TensorDict

from taxel_core.layout import TSF85
from taxel_core.policy.masks import MASKS, to_mask_bits
from taxel_learn.models.gated_policy import GatedPolicy, create_encoders

PROPRIOCEPTION_SIZE = 5


def create_observations(*batch_shape):
    """Return random observations. The last batch dimension must be 8, and has one entry per mask."""
    shapes = {"geometry": (56, 13), "force": (2, 7, 4), "change": (2, 7, 4), "proprioception": (PROPRIOCEPTION_SIZE,)}
    values = {name: 0.3 * torch.rand(*batch_shape, *shape) for name, shape in shapes.items()}
    values["mask"] = torch.tensor([to_mask_bits(mask) for mask in MASKS]).expand(*batch_shape, 3)
    return TensorDict(values, batch_shape)


def create_policy(policy_type="gated", action_size=1):
    """Return an untrained policy for TSF-85 pads."""
    return GatedPolicy(create_encoders(policy_type, TSF85), PROPRIOCEPTION_SIZE, action_size)
