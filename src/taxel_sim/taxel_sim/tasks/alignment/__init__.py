"""The task `alignment`: move the tip of a cylinder, held at an unknown offset and tilt, to a target."""

from taxel_sim.tasks.alignment.task import Alignment

__all__ = ["Alignment"]
