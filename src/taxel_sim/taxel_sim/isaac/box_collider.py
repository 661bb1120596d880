"""A box-box collider that adds its contacts to MuJoCo Warp's solver.

Neither of the solver's built-in box colliders can hold a box between flat pads: one loses the contact in some steps,
and the other assigns the same depth to all contact points.
"""

# mypy: disable-error-code="call-arg"

from typing import Any

import numpy as np
import warp as wp
from mujoco_warp import Data, Model

from taxel_sim.isaac.box_geometry import OrientedBox, compute_box_contact

_CONTACT_DIMENSION = 3  # MuJoCo's `condim`: a normal force and two sliding friction forces.
_CONTACT_TYPE_CONSTRAINT = 1  # The contact produces a force, as opposed to only feeding a sensor.
_NO_CONSTRAINT_ROW = -1

_Vec5: Any = wp.types.vector(5, wp.float32)


@wp.struct
class _SolverInputs:
    """The arrays of MuJoCo Warp's `Data` and `Model` that the kernel reads, under the same names."""

    geom_xpos: wp.array2d[wp.vec3]
    geom_xmat: wp.array2d[wp.mat33]
    geom_size: wp.array2d[wp.vec3]
    pair_geom1: wp.array[int]
    pair_geom2: wp.array[int]
    pair_friction: wp.array2d[_Vec5]
    pair_solref: wp.array2d[wp.vec2]
    pair_solimp: wp.array2d[_Vec5]


@wp.struct
class _ContactOutputs:
    """The arrays of MuJoCo Warp's `Data.contact` that the kernel writes, under the same names."""

    dist: wp.array[float]
    pos: wp.array[wp.vec3]
    frame: wp.array[wp.mat33]
    friction: wp.array[_Vec5]
    solref: wp.array[wp.vec2]
    solimp: wp.array[_Vec5]
    dim: wp.array[int]
    geom: wp.array[wp.vec2i]
    efc_address: wp.array2d[int]
    worldid: wp.array[int]
    type: wp.array[int]


@wp.func
def _get_box(inputs: _SolverInputs, env_id: int, geom_id: int) -> OrientedBox:
    centre = inputs.geom_xpos[env_id, geom_id]
    axes = wp.transpose(inputs.geom_xmat[env_id, geom_id])
    half_size = inputs.geom_size[env_id, geom_id]
    return OrientedBox(centre, axes, half_size)


@wp.func
def _build_contact_frame(normal: wp.vec3) -> wp.mat33:
    """Return a matrix whose rows are `normal` and two orthonormal tangents."""
    non_parallel_axis = wp.where(wp.abs(normal[0]) < 0.5, wp.vec3(1.0, 0.0, 0.0), wp.vec3(0.0, 1.0, 0.0))
    tangent = wp.normalize(wp.cross(normal, non_parallel_axis))
    return wp.matrix_from_rows(normal, tangent, wp.cross(normal, tangent))


@wp.kernel(enable_backward=False)
def _add_box_contacts(
    pair_ids: wp.array[int], inputs: _SolverInputs, outputs: _ContactOutputs, contact_count: wp.array[int]
) -> None:
    """Append the contact points of one pair in one environment to `outputs`.

    Points that do not fit are not written, but `contact_count` includes them, so that the caller can detect overflow.
    """
    env_id, pair_index = wp.tid()
    pair_id = pair_ids[pair_index]
    geom_ids = wp.vec2i(inputs.pair_geom1[pair_id], inputs.pair_geom2[pair_id])
    manifold = compute_box_contact(_get_box(inputs, env_id, geom_ids[0]), _get_box(inputs, env_id, geom_ids[1]))
    frame = _build_contact_frame(manifold.normal)
    first_contact_id = wp.atomic_add(contact_count, 0, manifold.point_count)
    remaining_capacity = outputs.dist.shape[0] - first_contact_id
    for point_index in range(wp.min(manifold.point_count, remaining_capacity)):
        contact_id = first_contact_id + point_index
        outputs.dist[contact_id] = -manifold.depths[point_index]
        outputs.pos[contact_id] = manifold.points[point_index]
        outputs.frame[contact_id] = frame
        outputs.friction[contact_id] = inputs.pair_friction[env_id, pair_id]
        outputs.solref[contact_id] = inputs.pair_solref[env_id, pair_id]
        outputs.solimp[contact_id] = inputs.pair_solimp[env_id, pair_id]
        outputs.dim[contact_id] = _CONTACT_DIMENSION
        outputs.geom[contact_id] = geom_ids
        outputs.worldid[contact_id] = env_id
        outputs.type[contact_id] = _CONTACT_TYPE_CONSTRAINT
        for row in range(outputs.efc_address.shape[1]):
            outputs.efc_address[contact_id, row] = _NO_CONSTRAINT_ROW


class BoxCollider:
    """A `contactfilter` callback for MuJoCo Warp that adds the contacts of box-box pairs.

    Args:
        pair_ids: The indices of those pairs in the solver's model.
        device: The Warp device of the solver.
    """

    def __init__(self, pair_ids: np.ndarray, device: str) -> None:
        self._pair_ids = wp.array(pair_ids, dtype=int, device=device)

    def __call__(self, model: Model, data: Data) -> None:
        """Append the pairs' contact points to `data.contact`."""
        arguments = [self._pair_ids, _bind_inputs(model, data), _bind_outputs(data), data.nacon]
        wp.launch(_add_box_contacts, (data.nworld, len(self._pair_ids)), arguments)


def _bind_inputs(model: Model, data: Data) -> _SolverInputs:
    inputs = _SolverInputs()
    inputs.geom_xpos = data.geom_xpos
    inputs.geom_xmat = data.geom_xmat
    inputs.geom_size = model.geom_size
    inputs.pair_geom1 = model.pair_geom1
    inputs.pair_geom2 = model.pair_geom2
    inputs.pair_friction = model.pair_friction
    inputs.pair_solref = model.pair_solref
    inputs.pair_solimp = model.pair_solimp
    return inputs


def _bind_outputs(data: Data) -> _ContactOutputs:
    outputs = _ContactOutputs()
    outputs.dist = data.contact.dist
    outputs.pos = data.contact.pos
    outputs.frame = data.contact.frame
    outputs.friction = data.contact.friction
    outputs.solref = data.contact.solref
    outputs.solimp = data.contact.solimp
    outputs.dim = data.contact.dim
    outputs.geom = data.contact.geom
    outputs.efc_address = data.contact.efc_address
    outputs.worldid = data.contact.worldid
    outputs.type = data.contact.type
    return outputs
