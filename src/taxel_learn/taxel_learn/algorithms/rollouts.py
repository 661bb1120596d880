"""Rollout storage for a recurrent actor. It avoids rsl-rl's padding, which would run the encoders on empty steps."""

from collections.abc import Iterator

import torch
from rsl_rl.storage import RolloutStorage
from tensordict import TensorDict
from torch import Tensor

from taxel_learn.models.gated_policy import TACTILE_INPUTS

_RECENCY_EXPONENT = 0.6  # Below 1, newer rollouts are sampled more often.


class SequenceRolloutStorage(RolloutStorage):
    """Each batch holds all steps of some environments. Its observation "first" marks the start of an episode.

    Attributes:
        trains_encoders: If True, a batch has G, F and C. Otherwise it has the "latents" from the rollout.
        initial_state: The LSTM state (2, environments, hidden size) before the rollout's first step.
    """

    trains_encoders = True
    initial_state: Tensor

    def get_sequences(self) -> TensorDict:
        """Return the observations that an update needs, shape (steps, environments)."""
        unused_keys = ("latents",) if self.trains_encoders else TACTILE_INPUTS
        is_first = torch.cat([torch.ones_like(self.dones[:1]), self.dones[:-1]])[..., 0].bool()
        return self.observations.exclude(*unused_keys).set("first", is_first)

    def recurrent_mini_batch_generator(
        self, num_mini_batches: int, num_epochs: int = 8
    ) -> Iterator[RolloutStorage.Batch]:
        """Yield a random partition of the environments into `num_mini_batches` batches, once per epoch."""
        observations = self.get_sequences()
        for _ in range(num_epochs):
            for env_ids in torch.randperm(self.num_envs, device=self.device).tensor_split(num_mini_batches):
                yield self.Batch(
                    observations=observations[:, env_ids],
                    actions=self.actions[:, env_ids],
                    values=self.values[:, env_ids],
                    advantages=self.advantages[:, env_ids],
                    returns=self.returns[:, env_ids],
                    old_actions_log_prob=self.actions_log_prob[:, env_ids],
                    hidden_states=(self.initial_state[:, env_ids], None),
                )

    def _save_hidden_states(self, hidden_states: tuple[Tensor, None]) -> None:
        if self.step == 0:
            self.initial_state = hidden_states[0]


class ReplayBuffer:
    """A ring buffer of the latest `capacity` rollouts, for tasks where simulating costs more than learning."""

    _observations: TensorDict  # Shape (steps, capacity x environments).
    _initial_states: Tensor

    def __init__(self, capacity: int) -> None:
        self.capacity = capacity
        self._added_sequence_count = 0

    def add(self, storage: SequenceRolloutStorage) -> None:
        """Copy a rollout into the buffer. When the buffer is full, it replaces the oldest."""
        observations = storage.get_sequences()
        if not self._added_sequence_count:
            self._observations = observations[:, list(range(storage.num_envs)) * self.capacity]
            self._initial_states = storage.initial_state.repeat(1, self.capacity, 1)
        first_column = self._added_sequence_count % self._initial_states.shape[1]
        columns = slice(first_column, first_column + storage.num_envs)
        self._observations[:, columns] = observations
        self._initial_states[:, columns] = storage.initial_state
        self._added_sequence_count += storage.num_envs

    def sample_sequences(self, sequence_count: int) -> tuple[TensorDict, Tensor]:
        """Return random sequences of observations (steps, sequence_count), and the initial LSTM state of each."""
        column_count = self._initial_states.shape[1]
        stored_count = min(self._added_sequence_count, column_count)
        oldest_index = self._added_sequence_count - stored_count
        offsets = (stored_count * torch.rand(sequence_count) ** _RECENCY_EXPONENT).long().clamp_max(stored_count - 1)
        columns = (oldest_index + offsets) % column_count
        return self._observations[:, columns], self._initial_states[:, columns]
