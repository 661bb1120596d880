"""The contact pairs of a scene in Newton: their registration, their solver parameters and the resulting forces."""

from dataclasses import dataclass

import mujoco
import numpy as np
from isaaclab_newton.physics import NewtonManager
from newton import ModelBuilder

from taxel_core.errors import SimulationError
from taxel_sim.engines.mujoco_parameters import compute_compliant_solref, compute_rigid_solref, get_impedance
from taxel_sim.isaac.arrays import map_names_to_indices, write_array
from taxel_sim.isaac.box_collider import BoxCollider
from taxel_sim.isaac.box_geometry import MAX_BOX_CONTACT_POINTS
from taxel_sim.isaac.usd import CAPSULE_SUFFIX
from taxel_sim.scene import ContactPair, Cylinder, Scene

_MAX_CONTACT_POINTS_PER_ENV = 64
_DISABLED_PAIR_MARGIN_M = -1.0


def compute_contact_capacity(scene: Scene) -> int:
    """Return the number of contact points to allocate per environment. Unused points also cost solver time."""
    return min(MAX_BOX_CONTACT_POINTS * len(scene.contacts), _MAX_CONTACT_POINTS_PER_ENV)


def add_contact_pairs(scene: Scene, builder: ModelBuilder, env_id: int, *_: np.ndarray) -> None:
    """Restrict the collisions of environment `env_id`, the last one added to `builder`, to `scene.contacts`.

    This is a hook of the model builder, because USD cannot express explicit contact pairs.
    """
    first_shape_id = builder.shape_count // (env_id + 1) * env_id
    shape_indices = map_names_to_indices(builder.shape_label[first_shape_id:])
    builder.shape_collision_group[first_shape_id:] = [0] * len(shape_indices)  # Group 0 collides with nothing.
    for pair in scene.contacts:
        first_collider, second_collider = _get_collider_names(scene, pair)
        attributes = {
            "mujoco:pair_world": env_id,
            "mujoco:pair_geom1": first_shape_id + shape_indices[first_collider],
            "mujoco:pair_geom2": first_shape_id + shape_indices[second_collider],
            "mujoco:pair_solref": compute_rigid_solref(scene),
        }
        builder.add_custom_values(**attributes)


@dataclass(frozen=True)
class _ContactPoints:
    """The contact points of all environments after one solver step. Indices are within an environment."""

    env_ids: np.ndarray  # Shape (points,).
    shape_indices: np.ndarray  # Shape (2, points).
    body_indices: np.ndarray  # Shape (2, points).
    positions_m: np.ndarray  # Shape (points, 3).
    normals: np.ndarray  # Shape (points, 3).
    forces_n: np.ndarray  # On the first of the two bodies, shape (points, 3).


class ContactManager:
    """Configures the contact pairs of the running simulation, and measures their forces.

    Attributes:
        pad_forces_n: The normal force on each pad at the last `measure_forces`, shape (envs, 2).
        wrenches: The net contact wrench on each of `scene.wrench_sensors` at that call, shape (envs, sensors, 6).
    """

    def __init__(self, scene: Scene, env_count: int) -> None:
        self._scene = scene
        self._env_count = env_count
        self._solver = NewtonManager._solver
        self._contact_buffer = NewtonManager.get_contacts()

        model = NewtonManager.get_model()
        shape_indices = map_names_to_indices(model.shape_label, env_count)
        body_indices = map_names_to_indices(model.body_label, env_count)
        self._body_index_by_shape = model.shape_body.numpy()[: len(shape_indices)]
        self._pad_body_indices = np.array([body_indices[pad] for pad in scene.pads])
        self._sensor_body_indices = [body_indices[body] for body in scene.wrench_sensors]
        self._sensor_subtree_masks = _build_subtree_masks(scene, body_indices)

        self._pairs, self._pair_id_by_shapes = self._match_solver_pairs(shape_indices)
        self._compliant_pair_ids = [
            pair_id for pair_id, pair in enumerate(self._pairs) if pair.stiffness_n_per_m is not None
        ]
        self._box_pair_ids = self._find_box_pair_ids()
        self._solver.mjw_model.callback.contactfilter = BoxCollider(self._box_pair_ids, model.device)
        # With this flag and the negative margin that `reset` writes, the built-in box collider returns no contacts.
        self._solver.mjw_model.opt.disableflags |= int(mujoco.mjtDisableBit.mjDSBL_NATIVECCD)

        self._frictions = np.tile([pair.friction for pair in self._pairs], (env_count, 1))
        self._point_counts = np.zeros((env_count, len(self._pairs)))
        self.pad_forces_n = np.zeros((env_count, 2))
        self.wrenches = np.zeros((env_count, len(scene.wrench_sensors), 6))

    def set_friction(self, env_ids: np.ndarray, pair_name: str, friction: np.ndarray) -> None:
        """Set the friction coefficient of one pair in `env_ids`. It takes effect at the next `reset`."""
        pair_id = [pair.name for pair in self._pairs].index(pair_name)
        self._frictions[env_ids, pair_id] = friction

    def reset(self, env_ids: np.ndarray) -> None:
        """Clear the point counts of `env_ids`, and write the parameters of all pairs, which a model update overwrites.

        The solver sorts its pairs and Newton's model updates ignore that order, so this writes directly to the solver.
        """
        self._point_counts[env_ids] = 0
        warp_model = self._solver.mjw_model
        impedances = np.array([[get_impedance(pair)] for pair in self._pairs])
        write_array(warp_model.pair_margin, np.s_[:, self._box_pair_ids], _DISABLED_PAIR_MARGIN_M)
        write_array(warp_model.pair_friction, np.s_[..., :2], self._frictions[..., None])
        write_array(warp_model.pair_solimp, np.s_[..., :2], impedances)

        host_model = self._solver.mj_model
        geom_ids = np.column_stack([host_model.pair_geom1, host_model.pair_geom2])[self._compliant_pair_ids]
        body_ids = host_model.geom_bodyid[geom_ids]
        self._inverse_weights = warp_model.body_invweight0.numpy()[:, body_ids, 0].sum(axis=-1)
        self._update_point_stiffness()

    def measure_forces(self, body_positions_m: np.ndarray, env_index: np.ndarray | slice) -> None:
        """Update `pad_forces_n` and `wrenches` from the last solver step.

        Args:
            body_positions_m: The origin of each body at that step, shape (envs, bodies, 3).
            env_index: The environments to update.

        Raises:
            SimulationError: The step had more contact points than were allocated.
        """
        points = self._read_contact_points()
        self.pad_forces_n[env_index] = self._sum_pad_forces_n(points)[env_index]
        self.wrenches[env_index] = self._sum_wrenches(points, body_positions_m)[env_index]

        self._point_counts[:] = 0
        pair_ids = self._pair_id_by_shapes[*points.shape_indices]
        np.add.at(self._point_counts, (points.env_ids, pair_ids), 1)
        self._update_point_stiffness()

    def _match_solver_pairs(self, shape_indices: dict[str, int]) -> tuple[list[ContactPair], np.ndarray]:
        """Return the scene's pairs in the solver's order, and a (shapes, shapes) table of indices into that list."""
        pair_by_shapes = {
            frozenset(shape_indices[name] for name in _get_collider_names(self._scene, pair)): pair
            for pair in self._scene.contacts
        }
        shape_index_by_geom = self._solver.mjc_geom_to_newton_shape.numpy()[0]
        first_shapes = shape_index_by_geom[self._solver.mj_model.pair_geom1]
        second_shapes = shape_index_by_geom[self._solver.mj_model.pair_geom2]

        pairs = []
        pair_id_by_shapes = np.zeros((len(shape_indices), len(shape_indices)), int)
        for pair_id, (first_shape, second_shape) in enumerate(zip(first_shapes, second_shapes, strict=True)):
            pairs.append(pair_by_shapes[frozenset((first_shape, second_shape))])
            pair_id_by_shapes[first_shape, second_shape] = pair_id
            pair_id_by_shapes[second_shape, first_shape] = pair_id
        return pairs, pair_id_by_shapes

    def _find_box_pair_ids(self) -> np.ndarray:
        host_model = self._solver.mj_model
        geom_types = host_model.geom_type[[host_model.pair_geom1, host_model.pair_geom2]]
        return np.flatnonzero((geom_types == mujoco.mjtGeom.mjGEOM_BOX).all(axis=0))

    def _read_contact_points(self) -> _ContactPoints:
        buffer = self._contact_buffer
        self._solver.update_contacts(buffer)
        point_count = int(buffer.rigid_contact_count.numpy()[0])
        data = self._solver.mjw_data
        if point_count > data.naconmax or data.nefc.numpy().max() > data.njmax:
            raise SimulationError(
                f"the scene exceeds the Isaac Lab engine's capacity of {compute_contact_capacity(self._scene)} "
                "contact points per environment"
            )

        first_shape_ids = buffer.rigid_contact_shape0.numpy()[:point_count]
        second_shape_ids = buffer.rigid_contact_shape1.numpy()[:point_count]
        shapes_per_env = len(self._body_index_by_shape)
        shape_indices = np.stack([first_shape_ids, second_shape_ids]) % shapes_per_env
        return _ContactPoints(
            env_ids=first_shape_ids // shapes_per_env,
            shape_indices=shape_indices,
            body_indices=self._body_index_by_shape[shape_indices],
            positions_m=data.contact.pos.numpy()[:point_count],
            normals=buffer.rigid_contact_normal.numpy()[:point_count],
            forces_n=buffer.force.numpy()[:point_count, :3],
        )

    def _sum_pad_forces_n(self, points: _ContactPoints) -> np.ndarray:
        """Return the total normal force on each pad, shape (envs, 2)."""
        normal_forces_n = np.abs((points.forces_n * points.normals).sum(axis=1))
        pad_forces_n = []
        for body_index in self._pad_body_indices:
            is_on_pad = (points.body_indices == body_index).any(axis=0)
            pad_forces_n.append(np.bincount(points.env_ids, normal_forces_n * is_on_pad, self._env_count))
        return np.column_stack(pad_forces_n)

    def _sum_wrenches(self, points: _ContactPoints, body_positions_m: np.ndarray) -> np.ndarray:
        """Return the net contact wrench on each sensor's subtree about its origin, shape (envs, sensors, 6)."""
        wrenches = np.zeros_like(self.wrenches)
        for sensor_index, body_index in enumerate(self._sensor_body_indices):
            # The sign is 1 or -1 if only the first or only the second body is in the subtree, and otherwise 0.
            subtree_mask = self._sensor_subtree_masks[sensor_index]
            signs = subtree_mask[points.body_indices[0]] - subtree_mask[points.body_indices[1]]
            forces_n = points.forces_n * signs[:, None]
            lever_arms_m = points.positions_m - body_positions_m[points.env_ids, body_index]
            point_wrenches = np.hstack([forces_n, np.cross(lever_arms_m, forces_n)])
            np.add.at(wrenches[:, sensor_index], points.env_ids, point_wrenches)
        return wrenches

    def _update_point_stiffness(self) -> None:
        """Divide the stiffness of each compliant pair among its current contact points.

        The solver treats each point as a separate spring, and the number of points depends on how the shapes overlap.
        """
        pairs = [self._pairs[pair_id] for pair_id in self._compliant_pair_ids]
        min_point_counts = [pair.min_point_count for pair in pairs]
        point_counts = np.maximum(self._point_counts[:, self._compliant_pair_ids], min_point_counts)
        solref = compute_compliant_solref(pairs, self._inverse_weights, point_counts)
        write_array(self._solver.mjw_model.pair_solref, np.s_[:, self._compliant_pair_ids], solref)


def _get_collider_names(scene: Scene, pair: ContactPair) -> list[str]:
    """Return the two colliders of `pair`. A compliant pair, such as a pad's, uses a cylinder's capsule collider."""
    if pair.stiffness_n_per_m is None:
        return list(pair.shapes)
    cylinder_names = {shape.name for body in scene.bodies for shape in body.shapes if isinstance(shape, Cylinder)}
    return [name + CAPSULE_SUFFIX if name in cylinder_names else name for name in pair.shapes]


def _build_subtree_masks(scene: Scene, body_indices: dict[str, int]) -> np.ndarray:
    """Return a (wrench sensors, bodies) matrix that is 1 for the sensor's body and its descendants, and otherwise 0."""
    masks = np.zeros((len(scene.wrench_sensors), len(body_indices)))
    for sensor_index, root_name in enumerate(scene.wrench_sensors):
        subtree_names = [root_name]
        for body in scene.bodies:  # A parent precedes its children.
            if body.parent in subtree_names:
                subtree_names.append(body.name)
        masks[sensor_index, [body_indices[name] for name in subtree_names]] = 1
    return masks
