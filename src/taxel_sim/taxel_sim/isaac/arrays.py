"""Access to Newton's Warp arrays on any device.

Most of these arrays are flat: they list all bodies, shapes or joints of one environment, then those of the next.
"""

from types import EllipsisType

import numpy as np
import torch
import warp as wp

type _AxisIndex = int | slice | EllipsisType | list[int] | np.ndarray
type ArrayIndex = _AxisIndex | tuple[_AxisIndex, ...]


def map_names_to_indices(prim_paths: list[str], env_count: int = 1) -> dict[str, int]:
    """Map the name (the last path component) of each prim to its index within one environment.

    Args:
        prim_paths: The prim paths of `env_count` identical environments, concatenated.
        env_count: The number of environments in `prim_paths`.
    """
    first_env_paths = prim_paths[: len(prim_paths) // env_count]
    return {path.rpartition("/")[2]: index for index, path in enumerate(first_env_paths)}


def write_array(array: wp.array, index: ArrayIndex, values: np.ndarray | float) -> None:
    """Assign `array[index] = values`, converting `values` to the dtype and device of `array`."""
    view = wp.to_torch(array)
    view[index] = torch.as_tensor(values).to(view)
