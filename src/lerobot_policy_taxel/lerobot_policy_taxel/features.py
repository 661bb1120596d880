"""Classification and validation of the features of a frame."""

from collections.abc import Mapping

import numpy as np

from taxel_core.errors import InvalidArgumentError
from taxel_core.policy.imitation import TACTILE_KEY_PREFIX

Frame = Mapping[str, np.ndarray]  # The arrays of one timestep, by feature key.

_UNNAMED_PAD_KEY = "observation.tactile"  # LeFlexiTac also uses this key, for a single pad.


def is_tactile_key(key: str) -> bool:
    """Return whether `key` names a pad's heat map."""
    return key.startswith(TACTILE_KEY_PREFIX) or key == _UNNAMED_PAD_KEY


def is_image_key(key: str) -> bool:
    """Return whether `key` names a camera image, as `observation.image` or `observation.images.<camera>` does."""
    return key.startswith("observation.image")


def validate_frame(frame: Frame, shapes: Mapping[str, tuple[int, ...]]) -> None:
    """Check that `frame` has a valid array for each key of `shapes`. Other keys are ignored.

    Raises:
        InvalidArgumentError: An array is missing, has another shape, or has values that a policy would misinterpret.
    """
    for key, shape in shapes.items():
        if key not in frame:
            raise InvalidArgumentError(f"{key} is missing from the frame, whose keys are {list(frame)}")
        values = np.asarray(frame[key])
        if values.shape != shape:
            raise InvalidArgumentError(f"{key} must have shape {shape}, got {values.shape}")
        if is_image_key(key):
            if values.dtype != np.uint8:
                raise InvalidArgumentError(f"{key} must have dtype uint8, got {values.dtype}")
        elif not np.isfinite(values).all():
            raise InvalidArgumentError(f"{key} must be finite, got NaN or infinity")
        elif is_tactile_key(key) and not 0 <= values.min() <= values.max() <= 1:
            raise InvalidArgumentError(f"{key} must be in [0, 1], got values from {values.min():g} to {values.max():g}")
