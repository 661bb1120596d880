"""Eq. 1 for indenters of known shape, and the inverse problem of locating an indenter from its response."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor

from taxel_core.calibration import ResponseParams
from taxel_core.contacts import Contact, IndenterShape
from taxel_core.layout import PADS, TSF85, PadLayout
from taxel_core.patches import (
    PIXEL_MM,
    compute_taxel_coverage,
    indentation_patch,
    shape_patch,
    transform_pixels_to_frame_mm,
)
from taxel_core.response_model import NODES_PER_TAXEL, ResponseModel

_CHUNK_SIZE = 64  # Contacts per pass, so that their rasters stay in the CPU cache.
_COARSE_STEP_MM = 1.0
_FINE_STEP_MM = 0.15
_FINE_OFFSETS_MM = np.mgrid[-4:5, -4:5].reshape(2, -1).T * _FINE_STEP_MM  # A 9 x 9 grid, shape (81, 2).

Rasterizer = Callable[[PadLayout, str, Tensor, Tensor, Tensor], Tensor]  # The signature of `shape_patch`.


class IndenterBatch:
    """The geometry of a batch of contacts as tensors, for repeated rasterization."""

    def __init__(
        self,
        layout: PadLayout,
        contacts: Sequence[Contact],
        force_n: ArrayLike = 1.0,
        rasterize: Rasterizer = shape_patch,
    ) -> None:
        """Convert the contacts to tensors.

        Args:
            layout: The pad layout.
            contacts: The contacts.
            force_n: The normal force, a scalar or shape (contacts,). It affects only the patch of a sphere.
            rasterize: The function that rasterizes the flat shapes.
        """
        self.layout = layout
        self._rasterize = rasterize
        self._shapes = np.array([contact.shape for contact in contacts])
        rows = [
            (contact.u_mm, contact.v_mm, np.radians(contact.angle_deg), contact.width_mm, contact.length_mm)
            for contact in contacts
        ]
        geometry = torch.tensor(rows, dtype=torch.float32).reshape(-1, 5)
        self._centres_mm = geometry[:, :2]
        self._angles_rad = geometry[:, 2]
        self._sizes_mm = geometry[:, 3:]
        self._forces_n = torch.tensor(np.broadcast_to(force_n, len(contacts)), dtype=torch.float32)

    def map_patches(self, function: Callable[[Tensor], Tensor], shift_mm: ArrayLike = 0.0) -> np.ndarray:
        """Rasterize the contacts in chunks and apply a function to each chunk of patches.

        Args:
            function: Maps patches of shape (chunk, pixels along v, pixels along u) to a tensor of shape (chunk, ...).
            shift_mm: An offset (u, v) that is added to each contact's position, a scalar or shape (contacts, 2).

        Returns:
            The results in the order of the contacts, as float64, shape (contacts, ...).
        """
        centres_mm = self._centres_mm + torch.tensor(shift_mm, dtype=torch.float32)
        chunk_indices = []
        chunk_results = []
        for indices, patches in self._rasterize_chunks(centres_mm):
            chunk_indices.append(indices)
            chunk_results.append(function(patches))
        contact_order = torch.cat(chunk_indices).argsort()
        return torch.cat(chunk_results)[contact_order].double().numpy()

    def compute_coverage(self) -> np.ndarray:
        """Return the fraction of each taxel that each contact covers, shape (contacts, taxels)."""
        return self.map_patches(lambda patches: compute_taxel_coverage(self.layout, patches))

    def _rasterize_chunks(self, centres_mm: Tensor) -> Iterator[tuple[Tensor, Tensor]]:
        """Yield the contact indices and the patches of each chunk. All contacts in a chunk have the same shape."""
        for shape in np.unique(self._shapes).tolist():
            for indices in torch.from_numpy(np.flatnonzero(self._shapes == shape)).split(_CHUNK_SIZE):
                sizes_mm = self._sizes_mm[indices]
                if shape == IndenterShape.SPHERE:
                    gap_mm = compute_tip_gap_mm(self.layout, shape, centres_mm[indices], sizes_mm[:, 0])
                    patches = indentation_patch(gap_mm, self._forces_n[indices])
                else:
                    angles_rad = self._angles_rad[indices]
                    patches = self._rasterize(self.layout, shape, centres_mm[indices], angles_rad, sizes_mm)
                yield indices, patches


def compute_tip_gap_mm(layout: PadLayout, shape: str, centre_mm: Tensor, diameter_mm: Tensor) -> Tensor:
    """Compute the gap between each pixel and a round tip that touches the pad without indenting it.

    Args:
        layout: The pad layout.
        shape: "sphere", or "disk" for a flat punch.
        centre_mm: The position (u, v) of the tip, shape (..., 2).
        diameter_mm: Shape (...).

    Returns:
        The gap, with the shape of a patch. Outside the tip it is the pad's length, which no indentation reaches.
    """
    distance_mm = torch.hypot(*transform_pixels_to_frame_mm(layout, centre_mm, torch.zeros_like(diameter_mm)))
    radius_mm = diameter_mm[..., None, None] / 2
    gap_mm: Tensor | float = 0.0
    if shape == IndenterShape.SPHERE:
        gap_mm = radius_mm - (radius_mm**2 - distance_mm**2).clamp_min(0).sqrt()
    return torch.where(distance_mm <= radius_mm, gap_mm, max(layout.size_mm))


def build_indenter_model(
    layout: PadLayout, params: ResponseParams, nodes_per_taxel: int = NODES_PER_TAXEL
) -> ResponseModel:
    """Build Eq. 1 for anti-aliased patches.

    The raster itself spreads the pressure with a variance of PIXEL_MM² / 6. That variance is subtracted from σ², but
    σ is reduced by at most half.
    """
    raster_variance_mm2 = PIXEL_MM**2 / 6
    sigma_u_mm, sigma_v_mm = (
        max(sigma_mm**2 - raster_variance_mm2, sigma_mm**2 / 4) ** 0.5 for sigma_mm in params.sigma_mm
    )
    return ResponseModel(layout, replace(params, sigma_mm=(sigma_u_mm, sigma_v_mm)), nodes_per_taxel)


def predict(
    contacts: Sequence[Contact], force_n: ArrayLike, params: ResponseParams | None = None, layout: PadLayout = TSF85
) -> np.ndarray:
    """Compute the response to each contact with Eq. 1.

    Args:
        contacts: Contacts with known positions.
        force_n: The normal force, a scalar or shape (contacts,).
        params: σ, η and γ. The default is the paper's values.
        layout: The pad layout.

    Returns:
        The response r, shape (contacts, taxels).
    """
    model = build_indenter_model(layout, params or ResponseParams())
    unit_response = IndenterBatch(layout, contacts, force_n).map_patches(model.compute_unit_response)
    return unit_response * np.reshape(force_n, (-1, 1)) ** model.params.gamma


def locate(
    indenters: Sequence[Contact], response: np.ndarray, params: ResponseParams, layout: PadLayout = TSF85
) -> np.ndarray:
    """Estimate the positions of small indenters from their responses, independently of the force.

    A matched filter selects the position whose predicted response has the largest cosine similarity to the measured
    one. It searches the whole pad in steps of 1 mm, and then the neighbourhood of the best match in steps of 0.15 mm.

    Args:
        indenters: The shape, size and angle of each indenter. Their positions are ignored.
        response: The measured response, shape (indenters, taxels).
        params: σ, η and γ.
        layout: The pad layout.

    Returns:
        The positions (u, v) in millimetres, shape (indenters, 2).
    """
    model = build_indenter_model(layout, params)
    centred_indenters = [replace(indenter, pad=PADS[0], u_mm=0.0, v_mm=0.0) for indenter in indenters]

    def compute_templates(contacts: Sequence[Contact], positions_mm: np.ndarray) -> np.ndarray:
        templates = IndenterBatch(layout, contacts).map_patches(model.compute_unit_response, positions_mm)
        return templates / (np.linalg.norm(templates, axis=1, keepdims=True) + 1e-12)

    # Coarse search. Identical indenters share their templates.
    u_mm, v_mm = (np.arange(-size_mm / 2, size_mm / 2 + 1e-6, _COARSE_STEP_MM) for size_mm in layout.size_mm)
    grid_mm = np.stack(np.meshgrid(u_mm, v_mm), axis=-1).reshape(-1, 2)
    coarse_mm = np.zeros((len(centred_indenters), 2))
    for indenter in set(centred_indenters):
        selection_mask = np.array([other == indenter for other in centred_indenters])
        templates = compute_templates([indenter] * len(grid_mm), grid_mm)
        best_indices = [np.argmax(templates @ measured) for measured in response[selection_mask]]
        coarse_mm[selection_mask] = grid_mm[best_indices]

    # Fine search. The candidates have shape (offsets, indenters, 2).
    candidates_mm = coarse_mm + _FINE_OFFSETS_MM[:, None]
    scores = [
        (compute_templates(centred_indenters, positions_mm) * response).sum(axis=1) for positions_mm in candidates_mm
    ]
    return candidates_mm[np.argmax(scores, axis=0), np.arange(len(centred_indenters))]
