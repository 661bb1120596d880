"""The replay buffer of distillation."""

import torch
from tensordict import TensorDict

from taxel_learn.algorithms.rollouts import ReplayBuffer, SequenceRolloutStorage


def test_replay_buffer_samples_whole_recent_sequences_and_favours_newer_ones():
    storage = SequenceRolloutStorage("rl", 4, 2, TensorDict({"rollout_index": torch.zeros(4)}, [4]), [1])
    replay_buffer = ReplayBuffer(capacity=3)
    for rollout_index in range(5):
        storage.observations["rollout_index"][:] = rollout_index
        storage.initial_state = torch.full((2, 4, 1), float(rollout_index))
        replay_buffer.add(storage)
        sequences, initial_states = replay_buffer.sample_sequences(300)
        sampled_indices, sample_counts = initial_states[0, :, 0].unique(return_counts=True)
        assert torch.equal(sequences["rollout_index"], initial_states[..., 0])
        assert sampled_indices.tolist() == list(range(max(0, rollout_index - 2), rollout_index + 1))
        assert sample_counts.tolist() == sorted(sample_counts.tolist())
