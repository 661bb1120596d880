"""Reference responses of a TSF-85 from float64 quadrature, and a helper that rasterizes a disk."""

import csv
from pathlib import Path

import torch

from taxel_core.layout import TSF85
from taxel_core.patches import shape_patch

with (Path(__file__).parents[1] / "data" / "response_reference.csv").open() as file:
    REFERENCE_ROWS = list(csv.DictReader(file))


def read_columns(row, *names):
    """Return the named columns of a reference row as a tensor."""
    return torch.tensor([float(row[name]) for name in names])


def read_response(row):
    """Return the response in a reference row, shape (28,)."""
    return read_columns(row, *(f"r{index}" for index in range(28)))


def rasterize_disk(u_mm, v_mm, diameter_mm):
    """Return the patch of one disk on a TSF-85."""
    return shape_patch(TSF85, "disk", torch.tensor([u_mm, v_mm]), torch.zeros(()), torch.tensor([diameter_mm, 0.0]))
