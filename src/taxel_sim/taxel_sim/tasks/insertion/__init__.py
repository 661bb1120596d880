"""The task `insertion`: seat a square peg, held at an unknown tilt, in a hidden, tilted bore with two ledges."""

from taxel_sim.tasks.insertion.task import Insertion

__all__ = ["Insertion"]
