"""ACT, Diffusion Policy and SmolVLA with tactile input, trained by `lerobot-train`."""

from unittest.mock import patch

import draccus
import numpy as np
import pytest
import torch
from lerobot.configs import PreTrainedConfig
from lerobot.datasets import LeRobotDataset, LeRobotDatasetMetadata
from lerobot.datasets.factory import resolve_delta_timestamps
from lerobot.policies.factory import get_policy_class, make_policy, make_pre_post_processors
from lerobot.policies.utils import prepare_observation_for_inference
from synthetic_episodes import CAMERA_KEY, GRIPPER_POSITION, PAD_KEY, TASK, make_frame, make_heat_map
from tiny_policies import ARCHITECTURES, MODEL_SUBDIRECTORY, to_upstream_options
from torch.utils.data import default_collate

from lerobot_policy_taxel.inference import load_checkpoint
from taxel_core.errors import InvalidArgumentError
from taxel_core.policy.imitation import STATE_KEY

TRAINING_STEP_COUNTS = {"act": 80, "diffusion": 150, "smolvla": 200}
INPUT_KEYS = {"images": CAMERA_KEY, "language": "observation.language.tokens", "tactile": PAD_KEY, "state": STATE_KEY}

for_each_architecture = pytest.mark.parametrize("architecture", ARCHITECTURES)


@pytest.fixture
def create_policy(dataset_root, tiny_options):
    """A function that returns an untrained policy, its two processors, and a preprocessed training batch."""

    def create_untrained_policy(architecture, **overrides):
        torch.manual_seed(0)
        config = draccus.decode(PreTrainedConfig, tiny_options[architecture] | overrides)
        metadata = LeRobotDatasetMetadata("local/data", dataset_root)
        policy = make_policy(config, metadata)
        preprocessor, postprocessor = make_pre_post_processors(config, dataset_stats=metadata.stats)
        delta_timestamps = resolve_delta_timestamps(config, metadata)
        dataset = LeRobotDataset("local/data", dataset_root, delta_timestamps=delta_timestamps)
        batch = preprocessor(default_collate([dataset[index] for index in range(1, 64, 4)]))
        return policy, (preprocessor, postprocessor), batch

    return create_untrained_policy


def compute_loss(policy, batch):
    torch.manual_seed(0)
    loss, _ = policy.forward(dict(batch))
    return loss


def predict_chunk(policy, batch):
    torch.manual_seed(0)
    return policy.predict_action_chunk(dict(batch))


@for_each_architecture
def test_training_reduces_loss(architecture, train_cached, create_policy):
    untrained_policy, _, batch = create_policy(architecture)
    checkpoint = load_checkpoint(train_cached(architecture, TRAINING_STEP_COUNTS[architecture]))
    assert compute_loss(checkpoint.policy, batch) < 0.5 * compute_loss(untrained_policy.eval(), batch)


@for_each_architecture
def test_trained_policy_infers_contact_side_from_tactile_input(architecture, train_cached):
    checkpoint = load_checkpoint(train_cached(architecture, TRAINING_STEP_COUNTS[architecture]))
    for side in (-1, 1):
        plans = [
            checkpoint.infer_plan([make_frame(side, seed)] * checkpoint.history_length, TASK, seed=seed)
            for seed in range(10, 18)
        ]
        actions = np.array([plan.evaluate(0) for plan in plans])
        assert actions[:, 0].mean() == pytest.approx(side, abs=0.4)
        assert actions[:, 2] == pytest.approx(GRIPPER_POSITION, abs=1e-6)


@for_each_architecture
@pytest.mark.parametrize(
    "overrides",
    [
        {"tactile_encoder": "cnn"},
        {"tactile_encoder": "mlp", "cross_attention": True},
        {"tactile_encoder": "gated", "cross_attention": True, "bspline": True},
    ],
    ids=lambda overrides: overrides["tactile_encoder"],
)
def test_tactile_modules_are_optimized_affect_actions_and_are_saved(architecture, overrides, create_policy, tmp_path):
    policy, processors, batch = create_policy(architecture, **overrides)
    batch[PAD_KEY] = batch[PAD_KEY] * torch.rand(batch[PAD_KEY].shape)

    compute_loss(policy.train(), batch).backward()
    parameter_groups = torch.optim.SGD(policy.get_optim_params()).param_groups
    optimized_ids = {id(parameter) for group in parameter_groups for parameter in group["params"]}
    for name, parameter in policy.named_parameters():
        if name.startswith(("touch.", "cross.")):
            assert id(parameter) in optimized_ids, name
            assert parameter.grad.abs().max() > 0, name

    actions = predict_chunk(policy, batch)
    assert actions.shape[::2] == (16, 3)
    assert not torch.equal(actions, predict_chunk(policy, batch | {PAD_KEY: batch[PAD_KEY].flip(-1)}))

    for component in (policy, *processors):
        component.save_pretrained(tmp_path)
    assert torch.equal(actions, predict_chunk(load_checkpoint(tmp_path).policy, batch))


@for_each_architecture
def test_policy_without_encoder_equals_upstream_policy(architecture, create_policy, tiny_options):
    upstream_options = to_upstream_options(tiny_options[architecture])
    overrides = upstream_options | {"tactile_encoder": "none"}
    if architecture == "act":
        overrides["image_channels"] = []
    policy, _, batch = create_policy(architecture, **overrides)

    features = {"input_features": policy.config.input_features, "output_features": policy.config.output_features}
    upstream_options |= {"type": architecture} | draccus.encode(features)
    upstream_policy = get_policy_class(architecture)(draccus.decode(PreTrainedConfig, upstream_options)).eval()
    upstream_policy.load_state_dict(policy.state_dict())
    assert torch.equal(predict_chunk(policy, batch), predict_chunk(upstream_policy, batch))


@for_each_architecture
def test_defaults_equal_upstream_defaults_except_push_to_hub(architecture):
    defaults = vars(PreTrainedConfig.get_choice_class(f"taxel_{architecture}")(device="cpu"))
    upstream_defaults = vars(PreTrainedConfig.get_choice_class(architecture)(device="cpu"))
    changed_defaults = {name: defaults[name] for name, value in upstream_defaults.items() if defaults[name] != value}
    assert changed_defaults == {"push_to_hub": False}


def capture_first_call(module, policy, batch):
    """Return the arguments with which an inference first calls `module.forward`, after all pre-hooks."""
    with patch.object(module, "forward", wraps=module.forward) as forward:
        predict_chunk(policy, batch)
    return forward.call_args_list[0]


def capture_network_input(architecture, policy, batch):
    """Return the sequence or the conditioning that LeRobot's network receives, shape (n, positions, size)."""
    if architecture == "act":
        return capture_first_call(policy.model.encoder, policy, batch).args[0].transpose(0, 1)
    if architecture == "diffusion":
        return capture_first_call(policy.diffusion.unet, policy, batch).kwargs["global_cond"][..., None]
    return capture_first_call(policy.model.vlm_with_expert, policy, batch).kwargs["inputs_embeds"][0]


def find_affected_positions(architecture, policy, batch):
    """Return, for each of `INPUT_KEYS`, the positions of the network's input that change when that input changes."""
    reference_input = capture_network_input(architecture, policy, batch)
    positions = {}
    for name, key in INPUT_KEYS.items():
        if key in batch:
            perturbed_input = capture_network_input(architecture, policy, batch | {key: batch[key].flip(-1)})
            is_affected = (perturbed_input != reference_input).any(dim=2).any(dim=0)
            positions[name] = is_affected.nonzero()[:, 0].tolist()
    return positions


def test_act_sequence_is_latent_state_tactile_image(create_policy):
    policy, _, batch = create_policy("act")
    positions = find_affected_positions("act", policy, batch)
    assert positions == {"state": [1], "tactile": [2, 3, 4, 5], "images": list(range(6, 22))}


def test_diffusion_conditioning_ends_with_tactile_tokens_of_both_steps(create_policy):
    policy, _, batch = create_policy("diffusion")
    positions = find_affected_positions("diffusion", policy, batch)
    tactile_start = 2 * (3 + 2 * 4)  # Two steps, each with 3 state values and 4 keypoints.
    tactile_size = 2 * 4 * 32  # Two steps, each with 4 tokens of size 32.
    assert positions["tactile"] == list(range(tactile_start, tactile_start + tactile_size))
    assert max(positions["images"] + positions["state"]) < tactile_start


def test_smolvla_prefix_is_image_language_tactile_state(create_policy):
    policy, _, batch = create_policy("smolvla")
    positions = find_affected_positions("smolvla", policy, batch)
    assert positions == {"images": [0, 1, 2, 3], "language": [4, 6], "tactile": [7, 8, 9, 10], "state": [11]}


@for_each_architecture
def test_cross_attention_mixes_only_image_and_tactile_tokens(architecture, create_policy):
    plain_policy, _, batch = create_policy(architecture)
    attention_policy, _, _ = create_policy(architecture, cross_attention=True)
    plain_positions = find_affected_positions(architecture, plain_policy, batch)
    attention_positions = find_affected_positions(architecture, attention_policy, batch)

    assert plain_positions["images"]
    assert plain_positions["tactile"]
    mixed_positions = sorted(plain_positions["images"] + plain_positions["tactile"])
    assert attention_positions["images"] == mixed_positions
    assert attention_positions["tactile"] == mixed_positions
    assert attention_positions["state"] == plain_positions["state"]


@for_each_architecture
def test_masked_representation_does_not_affect_plan(architecture, train_cached):
    checkpoint = load_checkpoint(train_cached(architecture, tactile_encoder="gated", bspline=True))

    def infer_control_points(frames, mask):
        return checkpoint.infer_plan(frames[: checkpoint.history_length], TASK, mask).spline.c

    # The oldest frame contributes only to C. So `increasing` differs from `constant` only in C, and `opposite` differs
    # from it only in G and F.
    constant = [make_frame(1)] * 3
    increasing = [make_frame(1) | {PAD_KEY: make_heat_map(1, 0.1)}, make_frame(1), make_frame(1)]
    opposite = [make_frame(-1)] * 3
    for mask in ("none", "G", "F", "C", "GF", "GFC"):
        reference = infer_control_points(constant, mask)
        assert (infer_control_points(increasing, mask) != reference).any() == ("C" in mask), mask
        assert (infer_control_points(opposite, mask) != reference).any() == ("G" in mask or "F" in mask), mask


@for_each_architecture
@pytest.mark.parametrize("bspline", [False, True])
def test_select_action_matches_plan(architecture, bspline, train_cached):
    if bspline:
        output_directory = train_cached(architecture, tactile_encoder="gated", bspline=True)
    else:
        output_directory = train_cached(architecture, TRAINING_STEP_COUNTS[architecture])
    checkpoint = load_checkpoint(output_directory)
    plan = checkpoint.infer_plan([make_frame(1)] * checkpoint.history_length, TASK)

    preprocessor, postprocessor = make_pre_post_processors(checkpoint.config, output_directory / MODEL_SUBDIRECTORY)
    observation = make_frame(1)
    observation[STATE_KEY] = observation[STATE_KEY].astype(np.float32)
    torch.manual_seed(0)
    for step in range(4):
        batch = preprocessor(prepare_observation_for_inference(dict(observation), torch.device("cpu"), TASK))
        action = postprocessor(checkpoint.policy.select_action(batch))[0].numpy()
        assert action == pytest.approx(plan.evaluate(step), abs=1e-4)


@pytest.mark.parametrize(
    ("overrides", "expected_in_error"),
    [
        ({"tactile_encoder": "rnn"}, "cnn, mlp, gated, none"),
        ({"tactile_encoder": "none", "cross_attention": True}, "cross_attention"),
        ({"tactile_tokens": 0}, "tactile_tokens"),
        ({"tactile_mask": "GX"}, "mask"),
    ],
)
def test_invalid_option_is_rejected(overrides, expected_in_error):
    with pytest.raises(InvalidArgumentError, match=expected_in_error):
        PreTrainedConfig.get_choice_class("taxel_act")(device="cpu", **overrides)
