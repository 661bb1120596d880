"""rsl-rl's recurrent PPO, extended with the supervised updates of the earlier training stages."""

from collections.abc import Iterable
from typing import Any

import torch
from rsl_rl.algorithms import PPO
from rsl_rl.storage import RolloutStorage
from torch import Tensor, nn
from torch.nn import functional

from taxel_learn.algorithms.rollouts import ReplayBuffer, SequenceRolloutStorage
from taxel_learn.models.actor import GatedActor, compute_smooth_l1_error

_IMITATION_LOSS_BETA = 0.2
_HIDDEN_STATE_LOSS_BETA = 0.1
_HIDDEN_STATE_LOSS_WEIGHT = 0.5


class DistillingPPO(PPO):
    """PPO with distillation. `distil_rollout` and the inherited `update` each consume one rollout."""

    actor: GatedActor
    storage: SequenceRolloutStorage

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        parameter_groups = [{"params": model.parameters()} for model in (self.actor, self.critic)]
        self.optimizer = torch.optim.Adam(parameter_groups, fused=True)

    def distil_rollout(self, replay_buffer: ReplayBuffer) -> dict[str, float]:
        """Fit the actor to the teacher on the actor's own states (DAgger), and the critic to the actor's returns."""
        if replay_buffer.capacity > 1:
            replay_buffer.add(self.storage)
        batches = self.storage.recurrent_mini_batch_generator(self.num_mini_batches, self.num_learning_epochs)
        mean_losses = self.minimize_losses(self._compute_distillation_losses(batch, replay_buffer) for batch in batches)
        self.storage.clear()
        return mean_losses

    def minimize_losses(self, losses_per_batch: Iterable[dict[str, Tensor]]) -> dict[str, float]:
        """Take one gradient step on the sum of each batch's losses. Returns each loss's mean over the batches."""
        history = []
        for losses in losses_per_batch:
            self.optimizer.zero_grad()
            loss_values = torch.stack(list(losses.values()))
            loss_values.sum().backward()
            history.append(loss_values)
            if self.is_multi_gpu:
                self.reduce_parameters()
            for model in (self.actor, self.critic):
                nn.utils.clip_grad_norm_(model.parameters(), self.max_grad_norm, foreach=True)
            self.optimizer.step()
        return dict(zip(losses, torch.stack(history).mean(dim=0).tolist(), strict=True))

    def set_learning_rates(self, actor_rate: float, critic_rate: float) -> None:
        """Set the learning rates of the optimizer's two parameter groups."""
        self.learning_rate = actor_rate
        actor_group, critic_group = self.optimizer.param_groups
        actor_group["lr"] = actor_rate
        critic_group["lr"] = critic_rate

    def reduce_parameters(self) -> None:
        """Average the gradients over the processes.

        A process whose whole batch masks an encoder has no gradient for it, and contributes zeros.
        """
        parameters = [*self.actor.parameters(), *self.critic.parameters()]
        has_gradient = [parameter.grad is not None for parameter in parameters]
        process_counts = torch.tensor(has_gradient, device=self.device).int()
        torch.distributed.all_reduce(process_counts)
        for parameter, process_count in zip(parameters, process_counts.tolist(), strict=True):
            if process_count and parameter.grad is None:
                parameter.grad = torch.zeros_like(parameter)
        super().reduce_parameters()

    def _compute_distillation_losses(
        self, batch: RolloutStorage.Batch, replay_buffer: ReplayBuffer
    ) -> dict[str, Tensor]:
        sequences = batch.observations
        initial_state = batch.hidden_states[0]
        if replay_buffer.capacity > 1:  # Only the actor uses the replay buffer. The critic uses the latest rollout.
            sequences, initial_state = replay_buffer.sample_sequences(initial_state.shape[1])
        obs = sequences.flatten(0, 1)
        latents, features, actions = self.actor.unroll_sequences(sequences, initial_state)
        losses = {
            "imitation": compute_smooth_l1_error(actions, obs["teacher"], _IMITATION_LOSS_BETA).mean(),
            "value": functional.mse_loss(self.critic(batch.observations), batch.returns),
        }
        if "felt" in obs and self.storage.trains_encoders:
            losses["felt"] = self.actor.compute_encoder_loss(latents, obs)
        if "inferred" in obs:
            predicted = self.actor.inferred_readout(features)
            errors = compute_smooth_l1_error(predicted, obs["inferred"], _HIDDEN_STATE_LOSS_BETA)
            losses["inferred"] = _HIDDEN_STATE_LOSS_WEIGHT * errors.mean()
        return losses
