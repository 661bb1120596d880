"""The pretraining of the encoders, and the regression of the shortcuts."""

import torch

from support.policy_inputs import create_observations, create_policy
from taxel_learn.algorithms.pretraining import EncoderPretraining
from taxel_learn.models.actor import GatedActor


def test_fit_shortcuts_recovers_teacher_that_is_linear_in_state_and_readout():
    observations = create_observations(16, 8).flatten()
    observations.update({"mask": torch.ones(128, 3), "felt": torch.zeros(128, 1)})
    observations["force"] *= 10
    actor = GatedActor(create_policy("r"), observations, 0.1)
    with torch.no_grad():
        readout = actor.felt_readouts[0]
        readout.weight *= 100
        readout_values = readout(actor.compute_latents(observations)[:, 0])
        observations["teacher"] = 3 * readout_values - 7 * observations["proprioception"][:, :1] + 2
    pretraining = EncoderPretraining(actor, iter([observations.to_dict()]), "cpu")
    next(pretraining.generate_losses(new_batch_count=1, epoch_count=1))  # Fills the buffer.
    pretraining.fit_shortcuts()
    torch.testing.assert_close(actor(observations), observations["teacher"], rtol=0, atol=0.02)


def test_pretraining_reduces_encoder_loss_on_held_out_observations():
    def create_labelled_observations():
        """Return grasps of random intensity, with the mean response as the auxiliary target."""
        observations = create_observations(16, 8).flatten().update({"mask": torch.ones(128, 3)})
        observations["force"] *= 4 * torch.rand(128, 1, 1, 1)
        observations["felt"] = observations["force"].flatten(1).mean(dim=1, keepdim=True)
        return observations

    held_out = create_labelled_observations()
    actor = GatedActor(create_policy("r"), held_out, 0.1)
    optimizer = torch.optim.Adam(actor.parameters(), lr=1e-3)
    pretraining = EncoderPretraining(actor, iter([create_labelled_observations().to_dict()]), "cpu")
    for losses in pretraining.generate_losses(new_batch_count=1, epoch_count=60):
        optimizer.zero_grad()
        losses["felt"].backward()
        optimizer.step()

    constant_predictor_error = (held_out["felt"] - held_out["felt"].median()).abs().mean()
    assert actor.compute_encoder_loss(actor.compute_latents(held_out), held_out) < 0.25 * constant_predictor_error
