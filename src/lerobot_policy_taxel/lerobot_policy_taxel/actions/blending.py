"""The fade that removes a position offset without a discontinuity."""


def compute_fade_out_weight(elapsed: float, duration: float) -> float:
    """Return 1 - smoothstep(elapsed / duration), which falls from 1 to 0 with zero slope at both ends."""
    progress = min(max(elapsed / duration, 0.0), 1.0)
    return 1 - progress * progress * (3 - 2 * progress)
