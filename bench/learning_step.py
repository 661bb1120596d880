"""One gradient step of distillation on one core, against the conventional network of `policy_step.py`.

The batches are 512 samples of `alignment` rollouts under all eight masks. The step includes the critic, gradient
clipping and Adam.

    python bench/learning_step.py
"""

import tempfile
import time
from pathlib import Path

import torch
from policy_step import BaselineGate, BaselineGeometryEncoder

from taxel_learn.training.config import Stage
from taxel_learn.training.defaults import build_train_config
from taxel_learn.training.trainer import Trainer

ROUND_COUNT = 7


def create_trainer(encoders_until: str = "ppo") -> Trainer:
    """Return a trainer that has collected one rollout."""
    config = build_train_config("alignment", {}, {"envs": 64, "encoders_until": encoders_until})
    trainer = Trainer(config, Path(tempfile.gettempdir()), threads=1)
    trainer.algorithm.set_learning_rates(1e-5, 1e-5)
    trainer.collect_rollout()
    return trainer


def measure_step_ms(trainer: Trainer) -> float:
    """Return the mean time of a gradient step in one update. The rollout stays in the storage."""
    start_s = time.process_time()
    trainer.update_policy(Stage.DISTIL)
    step_count = trainer.algorithm.num_mini_batches * trainer.algorithm.num_learning_epochs
    return 1000 * (time.process_time() - start_s) / step_count


def main() -> None:
    torch.set_num_threads(1)
    baseline = create_trainer()
    baseline.policy.gate = BaselineGate(baseline.policy.gate)
    gated_baseline = create_trainer()
    encoders = gated_baseline.policy.gate.encoders
    encoders[0] = BaselineGeometryEncoder(encoders[0])
    trainers = {
        "Sampling and grouping on each call, every encoder": baseline,
        "The same, but skipping masked encoders": gated_baseline,
        "Taxel": create_trainer(),
        "Taxel, with frozen encoders": create_trainer("pretrain"),
    }
    times_ms = torch.tensor([list(map(measure_step_ms, trainers.values())) for _ in range(ROUND_COUNT)])
    for label, step_ms in zip(trainers, times_ms.median(dim=0).values.tolist(), strict=True):
        print(f"{label:52}{step_ms:6.1f} ms")


if __name__ == "__main__":
    main()
