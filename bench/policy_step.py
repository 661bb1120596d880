"""One step of each shipped policy on one core, against the same network written conventionally.

The baseline samples and groups the points on every call, runs its MLPs on every pair of a centre and a neighbour, and
encodes all three representations before the mask is applied. It uses PyTorch's standard layers and defaults.

    python bench/policy_step.py
"""

import time
import warnings
from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor, nn

from taxel_core.config.resources import get_shipped_model_path
from taxel_core.gripper_geometry import pad_poses
from taxel_core.layout import TSF85
from taxel_core.policy.bundle import ACTOR_INPUTS, Bundle
from taxel_core.policy.encoders import GeometryEncoder, GridEncoder, SetAbstraction, TactileGate
from taxel_core.policy.masks import to_mask_bits
from taxel_core.representations import fill_geometry, untouched_geometry
from taxel_learn.models.gated_policy import GatedPolicy, create_encoders


class BaselineStage(nn.Module):
    def __init__(self, stage: SetAbstraction) -> None:
        super().__init__()
        self.point = stage.point
        self.groups, self.size = stage.neighbours.shape

    def forward(self, features: Tensor, response: Tensor) -> tuple[Tensor, Tensor]:
        points = features[:, :, :3]
        batch = torch.arange(features.shape[0])
        min_distances = torch.full_like(response, float("inf"))
        centres = [torch.zeros_like(batch)]
        for _ in range(self.groups - 1):
            distances = (points - points[batch, centres[-1]].unsqueeze(1)).square().sum(dim=2)
            min_distances = torch.minimum(min_distances, distances)
            centres.append(min_distances.argmax(dim=1))
        centre_points = points[batch[:, None], torch.stack(centres, dim=1)]
        neighbours = torch.cdist(centre_points, points).topk(self.size, largest=False)[1]
        grouped = features[batch[:, None, None], neighbours]
        weights = response[batch[:, None, None], neighbours]
        embeddings = self.point(torch.cat([grouped[..., :3] - centre_points.unsqueeze(2), grouped[..., 3:]], dim=3))
        weighted = (embeddings * weights.unsqueeze(3)).sum(dim=2) / (weights.sum(dim=2, keepdim=True) + 0.05)
        return torch.cat([centre_points, embeddings.amax(dim=2).relu(), weighted.relu()], dim=2), weights.mean(dim=2)


class BaselineGeometryEncoder(nn.Module):
    def __init__(self, encoder: GeometryEncoder) -> None:
        super().__init__()
        self.input_scale = encoder.input_scale
        self.response_field = encoder.response_field
        self.head = encoder.head
        self.stages = nn.ModuleList(map(BaselineStage, encoder.stages))

    def forward(self, geometry: Tensor) -> Tensor:
        features = geometry * self.input_scale
        response = features[:, :, self.response_field]
        for stage in self.stages:
            features, response = stage(features, response)
        return self.head(features[:, 0])


class BaselineGridEncoder(nn.Module):
    def __init__(self, encoder: GridEncoder) -> None:
        super().__init__()
        self.gain = encoder.adapter_gain
        self.offset = encoder.adapter_offset
        self.profiles = encoder.profiles
        self.cnn = encoder.cnn
        self.fusion = encoder.fusion

    def forward(self, grids: Tensor) -> Tensor:
        adapted = (grids * self.gain + self.offset).flatten(0, 1)
        maps = self.cnn(torch.stack([adapted, adapted * adapted.abs()], dim=1))
        return self.fusion((maps.flatten(2) @ self.profiles.T).view(grids.shape[0], -1))


class BaselineGate(nn.Module):
    def __init__(self, gate: TactileGate) -> None:
        super().__init__()
        self.sources = gate.sources
        geometry, *grids = gate.encoders
        self.encoders = nn.ModuleList([BaselineGeometryEncoder(geometry), *map(BaselineGridEncoder, grids)])

    def forward(self, representations: list[Tensor], mask: Tensor) -> Tensor:
        latents = []
        for index, encoder in enumerate(self.encoders):
            latents.append(encoder(representations[index]))
        return torch.stack(latents, dim=1) * mask.unsqueeze(2)


class BaselinePolicy(nn.Module):
    def __init__(self, policy: GatedPolicy) -> None:
        super().__init__()
        self.gate = BaselineGate(policy.gate)
        self.state_encoder = policy.state_encoder
        self.mixer = policy.mixer
        self.lstm = policy.lstm
        self.head = policy.head

    def forward(
        self, geometry: Tensor, force: Tensor, change: Tensor, proprioception: Tensor, mask: Tensor, state: Tensor
    ) -> tuple[Tensor, Tensor]:
        latents = self.gate([geometry, force, change], mask).flatten(1)
        inputs = self.mixer(torch.cat([latents, self.state_encoder(proprioception), mask], dim=1))
        lstm_output, (hidden, cell) = self.lstm(inputs.unsqueeze(0), (state[:1], state[1:]))
        return self.head(torch.cat([lstm_output[0], inputs], dim=1)), torch.cat([hidden, cell])


def measure_median_us(*steps: Callable[[], object], round_count: int = 15, call_count: int = 20) -> list[float]:
    """Return the median process time of each step. They are interleaved, so that load affects all equally."""

    def measure_mean_us(step: Callable[[], object]) -> float:
        start_s = time.process_time()
        for _ in range(call_count):
            step()
        return 1e6 * (time.process_time() - start_s) / call_count

    return torch.tensor([list(map(measure_mean_us, steps)) for _ in range(round_count)]).median(dim=0).values.tolist()


def main() -> None:
    torch.set_num_threads(1)
    warnings.filterwarnings("ignore", message=".*torch.jit")
    force = 0.2 * torch.rand(1, 2, 7, 4)
    geometry = fill_geometry(torch.from_numpy(untouched_geometry(TSF85, pad_poses([100]))), force.flatten(1))
    for task, input_size, action_size in (("grasp-force", 5, 1), ("alignment", 25, 6), ("insertion", 25, 6)):
        bundle = Bundle(get_shipped_model_path(task))
        sizes = (input_size, action_size, len(bundle.weights["state_encoder.0.bias"]))
        state = bundle.create_initial_state()
        baseline = torch.jit.script(BaselinePolicy(GatedPolicy(create_encoders("gated", TSF85), *sizes)).eval())
        for mask in ("GFC", "F"):
            values = (geometry, force, force, torch.zeros(1, input_size), torch.tensor([to_mask_bits(mask)]))
            step_taxel = partial(bundle.step, dict(zip(ACTOR_INPUTS, values, strict=True)), state)
            with torch.inference_mode():
                taxel_us, baseline_us = measure_median_us(step_taxel, partial(baseline, *values, state))
            times = f"Taxel {taxel_us:4.0f} µs, baseline {baseline_us:4.0f} µs"
            print(f"{task:12}{mask:4} {times}: {baseline_us / taxel_us:.1f}x")


if __name__ == "__main__":
    main()
