"""The gated policy as an rsl-rl actor.

Two optional observations are auxiliary supervision targets, named after the hooks of `HandTask`: "felt" trains the
tactile encoders, and "inferred" trains the hidden state.
"""

import torch
from rsl_rl.models import MLPModel
from rsl_rl.modules import HiddenState
from tensordict import TensorDict
from torch import Tensor, nn
from torch.nn import functional

from taxel_core.policy.encoders import LATENT_SIZE
from taxel_core.policy.masks import MASK_LETTERS
from taxel_learn.models.gated_policy import HIDDEN_SIZE, TACTILE_INPUTS, GatedPolicy

_ACTION_STD_RANGE = (0.05, 2.0)
_ENCODER_LOSS_BETA = 0.02


class GatedActor(MLPModel):
    """Adds what only training needs: exploration noise, the rollout's hidden state, and the auxiliary read-outs.

    `felt_readouts` and `inferred_readout` are `state_dict` keys of stored checkpoints.
    """

    is_recurrent = True

    def __init__(self, policy: GatedPolicy, obs: TensorDict, action_std: float) -> None:
        distribution = {"class_name": "GaussianDistribution", "init_std": action_std, "std_range": _ACTION_STD_RANGE}
        action_size = policy.shortcuts.shape[2]
        super().__init__(obs, {"actor": ["mask"]}, "actor", action_size, distribution_cfg=distribution)
        self.policy = policy
        self.mlp = nn.Identity()  # `get_latent` already returns the mean action.
        self.felt_readouts = nn.ModuleList()
        if "felt" in obs:
            for source in policy.gate.sources:
                # C carries no information about a static contact. It is the last encoder, so indices stay aligned.
                if MASK_LETTERS[source] != "C":
                    self.felt_readouts.append(nn.Linear(LATENT_SIZE, obs["felt"].shape[1]))
        if "inferred" in obs:
            self.inferred_readout = nn.Sequential(
                nn.Linear(2 * HIDDEN_SIZE, 64), nn.SiLU(), nn.Linear(64, obs["inferred"].shape[1])
            )
        self._hidden_state = torch.zeros(2, len(obs), HIDDEN_SIZE, device=obs.device)

    def compute_latents(self, obs: TensorDict) -> Tensor:
        """Return the gated latents (n, encoders, 64) of n observations. Latents cached in `obs` are reused."""
        if "latents" in obs:
            return obs["latents"]
        return self.policy.gate([obs[name] for name in TACTILE_INPUTS], obs["mask"])

    def compute_encoder_loss(self, latents: Tensor, obs: TensorDict) -> Tensor:
        """Return the mean error of the unmasked encoders' read-outs against the target "felt"."""
        gates = obs["mask"][:, self.policy.gate.sources]
        errors = [
            compute_smooth_l1_error(readout(latents[:, index]), obs["felt"], _ENCODER_LOSS_BETA) * gates[:, index]
            for index, readout in enumerate(self.felt_readouts)
        ]
        return torch.stack(errors).sum(dim=0).mean()

    def unroll_sequences(self, obs: TensorDict, initial_state: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Run the policy over a batch (steps, n) of `SequenceRolloutStorage`.

        Returns:
            The latents, the head's input features and the mean actions, each of shape (steps x n, ...).
        """
        flat_obs = obs.flatten(0, 1)
        latents = self.compute_latents(flat_obs)
        inputs, shortcut = self.policy.mix_inputs(latents, flat_obs["proprioception"], flat_obs["mask"])
        features = torch.cat([self._run_lstm_per_episode(inputs, obs["first"], initial_state), inputs], dim=1)
        return latents, features, self.policy.head(features) + shortcut

    def get_latent(self, obs: TensorDict, masks: Tensor | None = None, hidden_state: HiddenState = None) -> Tensor:
        """Return the mean action: of whole sequences if `hidden_state` is given, otherwise of the next rollout step."""
        if hidden_state is not None:
            _, _, actions = self.unroll_sequences(obs, hidden_state)
            return actions.unflatten(0, obs.shape)
        action, self._hidden_state = self.policy.step_from_latents(
            self.compute_latents(obs), obs["proprioception"], obs["mask"], self._hidden_state
        )
        return action

    def get_hidden_state(self) -> HiddenState:
        """Return the rollout's LSTM state (2, n, HIDDEN_SIZE)."""
        return self._hidden_state

    def reset(self, dones: Tensor | None = None, hidden_state: HiddenState = None) -> None:
        """Clear the LSTM state of the environments that are done, or of all."""
        if dones is None:
            self._hidden_state = torch.zeros_like(self._hidden_state)
        else:
            self._hidden_state = self._hidden_state * (dones == 0)[:, None]

    def _run_lstm_per_episode(self, inputs: Tensor, is_first: Tensor, initial_state: Tensor) -> Tensor:
        """Return the LSTM's outputs for `inputs` (steps x n, HIDDEN_SIZE), with a reset at each episode's start.

        `is_first` (steps, n) splits the sequences into segments. Each segment is one column of a zero-padded batch.
        The first n columns start from `initial_state`, and the others from zero.
        """
        steps = torch.arange(len(is_first), device=is_first.device)[:, None]
        segment_start_steps = (is_first * steps).cummax(dim=0).values
        columns = (is_first.flatten().cumsum(dim=0) - 1).view_as(is_first).gather(0, segment_start_steps)
        rows = steps - segment_start_steps
        row_count = int(rows.max()) + 1
        column_count = int(is_first.sum())
        indices = (rows * column_count + columns).flatten()
        padded_inputs = inputs.new_zeros(row_count * column_count, HIDDEN_SIZE).index_copy(0, indices, inputs)
        padded_state = functional.pad(initial_state, (0, 0, 0, column_count - initial_state.shape[1]))
        outputs, _ = self.policy.run_lstm(padded_inputs.view(-1, column_count, HIDDEN_SIZE), padded_state)
        return outputs.flatten(0, 1).index_select(0, indices)


def compute_smooth_l1_error(predicted: Tensor, target: Tensor, beta: float) -> Tensor:
    """Return each sample's smooth L1 error, which is quadratic below `beta`.

    With a squared error, the samples whose mask hides the target would dominate the loss.
    """
    return functional.smooth_l1_loss(predicted, target, reduction="none", beta=beta).sum(dim=-1)
