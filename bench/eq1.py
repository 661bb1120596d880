"""Eq. 1 against a direct 2-D convolution, and the tactile stack's fraction of a training step.

    python bench/eq1.py [--device cuda] [--compile] [--envs 4096]

The convolution uses the coarsest grid and the shortest kernel that are as accurate as Taxel on the reference contacts.
Both methods start from rasterized patches. On the CPU all times are process time, on one thread.
"""

import argparse
import csv
import math
import tempfile
import time
from collections import Counter
from collections.abc import Callable
from functools import partial, wraps
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from taxel_core.calibration import ResponseParams
from taxel_core.indenters import IndenterBatch
from taxel_core.layout import TSF85
from taxel_core.response_model import ResponseModel
from taxel_tools.calibrating.contact_table import RESPONSE_COLUMNS, ContactTable

REFERENCE_PATH = Path(__file__).parents[1] / "test" / "data" / "response_reference.csv"
PARAMS = ResponseParams()
SAMPLES_PER_CELL = 8
CPU_CHUNK_SIZE = 256  # The same as in ResponseModel.
APPROACH_STEP_COUNT = 60  # All environments start their first approach together, without contact.


class DirectConvolution(torch.nn.Module):
    """Eq. 1 as a convolution of the pressure image with a truncated 2-D Gaussian."""

    def __init__(self, cells_per_taxel: int, radius_sigmas: float) -> None:
        super().__init__()
        self.cells_per_taxel = cells_per_taxel
        self.cell_area_mm2 = math.prod(TSF85.pitch_mm) / cells_per_taxel**2
        factors = []
        for pitch_mm, sigma_mm in zip(TSF85.pitch_mm, PARAMS.sigma_mm, strict=True):
            radius_cells = math.ceil(radius_sigmas * sigma_mm * cells_per_taxel / pitch_mm)
            offsets_mm = torch.arange(-radius_cells, radius_cells + 1) * pitch_mm / cells_per_taxel
            factors.append(torch.exp(-0.5 * (offsets_mm / sigma_mm) ** 2))
        kernel = torch.outer(factors[1], factors[0])
        self.register_buffer("kernel", (kernel / kernel.sum())[None, None])

    def rasterize_contacts(self, table: ContactTable) -> Tensor:
        """Return the covered fraction of each cell, shape (contacts, v, u)."""
        samples_per_taxel = SAMPLES_PER_CELL * self.cells_per_taxel
        u_mm, v_mm = (
            ((torch.arange(taxel_count * samples_per_taxel) + 0.5) / (taxel_count * samples_per_taxel) - 0.5) * size_mm
            for taxel_count, size_mm in zip((TSF85.columns, TSF85.rows), TSF85.size_mm, strict=True)
        )
        patches = []
        for contact in table.contacts:
            offset_mm = u_mm - contact.u_mm + 1j * (v_mm[:, None] - contact.v_mm)
            local_mm = offset_mm * 1j ** (-contact.angle_deg / 90)
            x = 2 * local_mm.real.abs() / contact.width_mm
            y_mm = 2 * local_mm.imag.abs()
            normalized_distance = {
                "disk": torch.hypot(x, y_mm / contact.width_mm),
                "hexagon": torch.maximum(x, x / 2 + y_mm / contact.width_mm * 0.75**0.5),
                "rectangle": torch.maximum(x, y_mm / contact.length_mm),
            }
            patches.append(normalized_distance[contact.shape] <= 1)
        return functional.avg_pool2d(torch.stack(patches).float(), SAMPLES_PER_CELL)

    def forward(self, patch: Tensor, force_n: Tensor) -> Tensor:
        if patch.is_cpu and len(patch) > CPU_CHUNK_SIZE:
            return torch.cat(list(map(self.forward, patch.split(CPU_CHUNK_SIZE), force_n.split(CPU_CHUNK_SIZE))))
        area_mm2 = patch.sum(dim=(1, 2)) * self.cell_area_mm2
        pressure = patch * (force_n / area_mm2)[:, None, None]
        spread = functional.conv2d(pressure[:, None], self.get_buffer("kernel"), padding="same").clamp_min(0)
        taxel_means = functional.avg_pool2d(spread**PARAMS.eta, self.cells_per_taxel).flatten(1)
        return taxel_means ** (PARAMS.gamma / PARAMS.eta)


def measure_min_time_s(function: Callable[[], object], device: str, repeat_count: int) -> float:
    def read_clock_s() -> float:
        if device == "cpu":
            return time.process_time()
        torch.cuda.synchronize()
        return time.perf_counter()

    function()  # Warm up.
    durations_s = []
    for _ in range(repeat_count):
        start_s = read_clock_s()
        function()
        durations_s.append(read_clock_s() - start_s)
    return min(durations_s)


@torch.no_grad()
def compare_methods(device: str, pad_count: int, *, use_compile: bool) -> None:
    table = ContactTable(REFERENCE_PATH)
    with REFERENCE_PATH.open() as file:
        expected = torch.tensor([[float(row[name]) for name in RESPONSE_COLUMNS] for row in csv.DictReader(file)])
    force_n = torch.from_numpy(table.force_n).float()

    def compute_max_error(model: torch.nn.Module, patches: Tensor) -> float:
        errors = (model(patches, force_n) - expected).abs().amax(dim=1)
        return float((errors / expected.amax(dim=1)).max())

    def measure_us(label: str, model: Any, patches: Tensor, repeat_count: int, *, use_compile: bool = False) -> float:
        max_error = compute_max_error(model, patches)
        indices = torch.arange(pad_count) % len(patches)
        model = model.to(device)
        if use_compile:
            model = torch.compile(model)
        evaluate = partial(model, patches[indices].to(device), force_n[indices].to(device))
        time_per_pad_us = measure_min_time_s(evaluate, device, repeat_count) / pad_count * 1e6
        print(f"{label:58}{time_per_pad_us:8.3f} µs per pad, max error {max_error:.2%} of the peak")
        return time_per_pad_us

    taxel_model = ResponseModel(TSF85, PARAMS)
    taxel_patches = torch.tensor(IndenterBatch(TSF85, table.contacts).map_patches(torch.clone)).float()
    tolerances = {"equal accuracy": compute_max_error(taxel_model, taxel_patches), "within 1%": 0.01}
    taxel_us = measure_us("Taxel", taxel_model, taxel_patches, 9, use_compile=use_compile)
    for label, tolerance in tolerances.items():
        candidates = (DirectConvolution(cells, radius) for cells in range(3, 33) for radius in (2.5, 3, 3.5, 4))
        direct = next(
            model for model in candidates if compute_max_error(model, model.rasterize_contacts(table)) <= tolerance
        )
        patches = direct.rasterize_contacts(table)
        sizes = "grid {} x {}, kernel {} x {}".format(*patches.shape[1:], *direct.get_buffer("kernel").shape[2:])
        direct_us = measure_us(f"Direct, {label}: {sizes}", direct, patches, 2)
        print(f"  Taxel is {direct_us / taxel_us:.0f}x faster")


def patch_with_timer(owner: type, method_names: tuple[str, ...], totals_s: Counter[str], category: str) -> None:
    """Add the process time of each call of these methods to `totals_s[category]`."""

    def wrap_method(method: Callable[..., Any]) -> Callable[..., Any]:
        @wraps(method)
        def call_timed(*arguments: Any) -> Any:
            start_s = time.process_time()
            result = method(*arguments)
            totals_s[category] += time.process_time() - start_s
            return result

        return call_timed

    for name in method_names:
        setattr(owner, name, wrap_method(getattr(owner, name)))


def measure_training_iteration(env_count: int, step_count: int) -> None:
    """Time one training iteration, with a noisy teacher acting in place of a trained policy."""
    from taxel_learn.training.config import Stage, TrainConfig
    from taxel_learn.training.trainer import Trainer
    from taxel_sim.objects.height_maps import generate_shapes
    from taxel_sim.tactile.observations import SimulatedTactileSensor
    from taxel_sim.tasks.grasp_force.training import GraspTrainingEnv

    for shape in generate_shapes("train"):
        shape.get_gaps_mm()  # Fill the cache, which training otherwise fills on first contact.

    original_step = GraspTrainingEnv.step

    def step_with_teacher(env: GraspTrainingEnv, _action: Tensor) -> Any:
        return original_step(env, env._env.compute_teacher_action() + 0.25 * torch.randn(env_count, 1))

    GraspTrainingEnv.step = step_with_teacher
    totals_s: Counter[str] = Counter()
    patch_with_timer(SimulatedTactileSensor, ("observe", "reset"), totals_s, "tactile")
    patch_with_timer(GraspTrainingEnv, ("step", "observe"), totals_s, "simulation")
    patch_with_timer(Trainer, ("collect_rollout", "update_policy"), totals_s, "training")
    with tempfile.TemporaryDirectory() as directory:
        trainer = Trainer(TrainConfig("grasp-force", envs=env_count, steps=step_count), Path(directory), threads=1)
        for _ in range(APPROACH_STEP_COUNT):
            trainer.env.step(torch.empty(0))
            trainer.env.observe()
        totals_s.clear()
        trainer.collect_rollout()
        trainer.update_policy(Stage.DISTIL)
    times = ", ".join(f"{category} {total_s / step_count * 1000:.0f} ms" for category, total_s in totals_s.items())
    print(f"Per policy step of {env_count} environments: {times}")
    for category in ("training", "simulation"):
        print(f"  the tactile stack is {totals_s['tactile'] / totals_s[category]:.1%} of {category}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cpu", help="device of the comparison; the training step is on the CPU")
    parser.add_argument("--compile", action="store_true", help="apply torch.compile to Taxel's model")
    parser.add_argument("--pads", type=int, default=8192, help="batch size of the comparison; 0 skips it")
    parser.add_argument("--envs", type=int, default=4096, help="environments of the training step; 0 skips it")
    parser.add_argument("--steps", type=int, default=32)
    arguments = parser.parse_args()
    torch.set_num_threads(1)
    if arguments.pads:
        compare_methods(arguments.device, arguments.pads, use_compile=arguments.compile)
    if arguments.envs:
        measure_training_iteration(arguments.envs, arguments.steps)


if __name__ == "__main__":
    main()
