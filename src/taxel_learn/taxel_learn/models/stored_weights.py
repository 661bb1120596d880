"""Loading the weights of a stored bundle into a policy network."""

import torch

from taxel_core.errors import IncompatiblePolicyError
from taxel_core.policy.bundle import Bundle
from taxel_learn.models.gated_policy import GatedPolicy


def load_bundle_weights(policy: GatedPolicy, bundle: Bundle) -> None:
    """Copy a bundle's weights into `policy`.

    Raises:
        IncompatiblePolicyError: The bundle has another network architecture.
    """
    # Some released bundles have no shortcuts, which is equivalent to shortcuts of zero.
    stored_weights = {"shortcuts": torch.zeros_like(policy.shortcuts)} | bundle.weights
    weights = {}
    for name, expected in policy.state_dict().items():
        if name not in stored_weights or stored_weights[name].shape != expected.shape:
            raise IncompatiblePolicyError(
                f"{bundle.path} is a {bundle.info.policy_type} policy for {bundle.info.task}, "
                f"and its network does not match this run's at {name}"
            )
        weights[name] = stored_weights[name]
    policy.load_state_dict(weights)
