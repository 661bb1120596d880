"""The pickled messages between `RemoteEngine` and its worker process.

The first request is a `BuildRequest`, and each later one is an `EngineCall`. The reply to each is an `EngineSnapshot`
or, if the engine raised a `TaxelError`, an `EngineFailure`.
"""

from dataclasses import dataclass
from enum import StrEnum

import numpy as np

from taxel_sim.scene import Scene


class EngineMethod(StrEnum):
    """The methods of `Engine` that change its state."""

    RESET = "reset"
    PIN_JOINT = "pin_joint"
    STEP = "step"


@dataclass(frozen=True)
class BuildRequest:
    """A request to create the engine. `entry_point` is an `EngineFactory`, as "module:name"."""

    entry_point: str
    scene: Scene
    env_count: int


@dataclass(frozen=True)
class EngineCall:
    """A request to call one method of the engine."""

    method: EngineMethod
    arguments: tuple[object, ...]


@dataclass(frozen=True)
class EngineSnapshot:
    """All outputs of an `Engine`, each with one row per environment. Bodies are in the order of `Scene.bodies`."""

    body_positions_m: np.ndarray
    body_rotations: np.ndarray
    joint_positions: dict[str, np.ndarray]
    pad_forces_n: np.ndarray
    contact_wrenches: dict[str, np.ndarray]


@dataclass(frozen=True)
class EngineFailure:
    """The reason why the engine is no longer usable."""

    message: str
