"""Supervised pretraining of the encoders of G and F, on many more grasps than rollouts would provide."""

from collections.abc import Iterator

import torch
from tensordict import TensorDict
from torch import Tensor
from torch.nn import functional

from taxel_core.policy.encoders import LATENT_SIZE
from taxel_learn.models.actor import GatedActor

_BUFFER_SIZE = 1 << 16  # Observations.
_TRAINING_BATCH_SIZE = 128
_INFERENCE_BATCH_SIZE = 1024
_RIDGE_PENALTY = 1e-5  # Per sample.


class EncoderPretraining:
    """Buffers the first observations of new episodes, and samples training batches from them.

    Args:
        actor: The actor whose encoders and read-outs are trained.
        initial_observations: Yields batches of first observations, with the target "felt".
        device: The actor's device.
    """

    def __init__(self, actor: GatedActor, initial_observations: Iterator[dict[str, Tensor]], device: str) -> None:
        self._actor = actor
        self._initial_observations = initial_observations
        self._device = device
        self._buffer: list[TensorDict] = []  # The newest is first.

    def generate_losses(self, new_batch_count: int, epoch_count: int) -> Iterator[dict[str, Tensor]]:
        """Add `new_batch_count` batches to the buffer, then yield losses on `epoch_count` times as many samples."""
        new_observations = TensorDict.cat([self._read_batch() for _ in range(new_batch_count)])
        self._buffer = [new_observations, *self._buffer[: _BUFFER_SIZE // len(new_observations)]]
        observations = TensorDict.cat(self._buffer)
        sample_indices = torch.randint(len(observations), (epoch_count * len(new_observations),), device=self._device)
        for batch_indices in sample_indices.split(_TRAINING_BATCH_SIZE):
            batch = observations[batch_indices]
            yield {"felt": self._actor.compute_encoder_loss(self._actor.compute_latents(batch), batch)}

    @torch.no_grad()
    def fit_shortcuts(self) -> None:
        """Make the policy a ridge regression from the read-outs and the robot state to the teacher's action.

        For each mask, the inputs X (latents, robot state and a constant) are projected by a basis B onto the read-outs
        of the unmasked encoders, because the other directions of the latents are untrained. With Z = X B, n samples
        and the teacher's actions Y, the shortcut is B (Zᵀ Z + λ n I)⁻¹ Zᵀ Y. The head's output is set to zero.
        """
        policy = self._actor.policy
        observations = TensorDict.cat(self._buffer)
        latents = torch.cat([self._actor.compute_latents(part) for part in observations.split(_INFERENCE_BATCH_SIZE)])
        robot_state = policy.compute_robot_state(observations["proprioception"])
        state_with_constant = functional.pad(robot_state, (0, 1), value=1.0)
        inputs = torch.cat([latents.flatten(1), state_with_constant], dim=1).double()
        teacher_actions = observations["teacher"].double()
        for shortcut_index in range(policy.shortcuts.shape[1]):
            basis = self._build_basis(shortcut_index, latents.shape[1], state_with_constant.shape[1])
            features = inputs @ basis
            penalty = _RIDGE_PENALTY * len(observations) * torch.eye(basis.shape[1], device=self._device)
            coefficients = torch.linalg.solve(features.T @ features + penalty, features.T @ teacher_actions)
            policy.shortcuts[:, shortcut_index] = basis @ coefficients
        for parameter in policy.head[-1].parameters():
            parameter.zero_()

    def _read_batch(self) -> TensorDict:
        return TensorDict(next(self._initial_observations), device=self._device).auto_batch_size_(1)

    def _build_basis(self, shortcut_index: int, encoder_count: int, state_size: int) -> Tensor:
        """Return the block-diagonal basis B. Bit i of `shortcut_index` is the gate of encoder i."""
        blocks = []
        for encoder_index, readout in enumerate(self._actor.felt_readouts):
            gate = (shortcut_index >> encoder_index) & 1
            blocks.append(readout.get_parameter("weight").T * gate)
        while len(blocks) < encoder_count:  # An encoder without a read-out contributes no feature.
            blocks.append(torch.zeros(LATENT_SIZE, 0, device=self._device))
        return torch.block_diag(*blocks, torch.eye(state_size, device=self._device)).double()
