"""The gated policy, its baselines and its rsl-rl actor."""

import pytest
import torch

from support.policy_inputs import create_observations, create_policy
from taxel_core.layout import TSF85
from taxel_core.policy.bundle import ACTOR_INPUTS
from taxel_core.policy.masks import MASKS, to_mask_bits
from taxel_learn.models.actor import GatedActor
from taxel_learn.models.baseline_encoders import BinaryEncoder, CentreOfPressureEncoder
from taxel_learn.models.gated_policy import HIDDEN_SIZE
from taxel_learn.models.stored_weights import load_bundle_weights


def step_policy(policy, observations, state):
    return policy(*(observations[name] for name in ACTOR_INPUTS), state)


def create_contact(rows, column, response):
    """Return r (1, 2, 7, 4) with the same active taxels on both pads."""
    grids = torch.zeros(1, 2, 7, 4)
    grids[0, :, rows, column] = response
    return grids


def test_policy_with_released_weights_matches_bundle(bundle):
    policy = create_policy()
    load_bundle_weights(policy, bundle)
    observations = create_observations(8)
    state = bundle.create_initial_state(8)
    expected = bundle.step(observations, state)
    torch.testing.assert_close(step_policy(policy, observations, state), expected, rtol=1e-4, atol=1e-4)


def test_single_sample_fast_path_matches_batched_path():
    policy = create_policy(action_size=2)
    observations = create_observations(8)
    state = torch.rand(2, 8, HIDDEN_SIZE)
    torch.nn.init.normal_(policy.shortcuts)
    actions, next_state = step_policy(policy, observations, state)
    for index in range(8):
        sample = slice(index, index + 1)
        output = step_policy(policy, observations[sample], state[:, sample])
        torch.testing.assert_close(output, (actions[sample], next_state[:, sample]), rtol=1e-4, atol=1e-5)


def test_sequence_unroll_reproduces_rollout_actions_across_episode_ends():
    observations = create_observations(12, 8)
    dones = torch.rand(12, 8) < 0.25
    actor = GatedActor(create_policy(action_size=2), observations[0], 0.1)
    torch.nn.init.normal_(actor.policy.shortcuts)
    actor(observations[5])  # Makes the initial state non-zero.
    initial_state = actor.get_hidden_state()
    actions = []
    for step, done in enumerate(dones):
        actions.append(actor(observations[step]))
        actor.reset(done)
    observations["first"] = torch.cat([torch.ones(1, 8, dtype=torch.bool), dones[:-1]])
    torch.testing.assert_close(actor(observations, hidden_state=initial_state), torch.stack(actions))


@pytest.mark.parametrize("policy_type", ["binary", "cop", "r-dr"])
def test_baseline_depends_only_on_f_and_its_mask_bit(policy_type):
    policy = create_policy(policy_type)
    observations = create_observations(8)[[0] * 8]
    observations["mask"] = torch.tensor([to_mask_bits(mask) for mask in MASKS])
    observations["geometry"] = observations["geometry"] * torch.nan
    actions, _ = step_policy(policy, observations, torch.zeros(2, 8, HIDDEN_SIZE))
    action_by_mask = dict(zip(MASKS, actions[:, 0].tolist(), strict=True))
    expected = {mask: action_by_mask["F" if "F" in mask else "none"] for mask in MASKS}
    assert action_by_mask == pytest.approx(expected, abs=1e-7)
    assert abs(action_by_mask["F"] - action_by_mask["none"]) > 1e-5


def test_binary_encoder_discards_intensity_and_keeps_shape():
    encoder = BinaryEncoder(TSF85)
    single = create_contact(3, 1, 0.4)
    assert torch.equal(encoder(single), encoder(single / 2 + 0.01))
    assert not torch.allclose(encoder(single), encoder(create_contact([2, 4], 1, 0.2)))


def test_centre_of_pressure_encoder_discards_shape_and_keeps_position_and_intensity():
    encoder = CentreOfPressureEncoder(TSF85)
    single = create_contact(3, 1, 0.4)
    torch.testing.assert_close(encoder(single), encoder(create_contact([2, 4], 1, 0.2)))
    assert not torch.allclose(encoder(single), encoder(create_contact(3, 2, 0.4)))
    assert not torch.allclose(encoder(single), encoder(single / 2))
