"""Ray casting from the pixels of a pad to the colliders of a rigid body."""

from collections.abc import Iterator

import numpy as np
import torch
import trimesh
import warp as wp
from isaaclab import cloner
from isaaclab.sim import SimulationContext, get_all_matching_child_prims
from isaaclab.utils.mesh import create_trimesh_from_geom_mesh
from pxr import Usd, UsdGeom, UsdPhysics
from torch import Tensor

from taxel_core.errors import SimulationError
from taxel_core.layout import PadLayout
from taxel_core.patches import compute_pixel_centres_mm

MAX_GAP_MM = 5.0  # Each ray spans this distance on both sides of the pad's surface.
# A light contact indents the pad by only 0.02 mm, so round shapes need a fine tessellation.
_CYLINDER_SECTION_COUNT = 128
_SPHERE_SUBDIVISION_COUNT = 5


@wp.kernel(enable_backward=False)
def _cast_rays(
    mesh_ids: wp.array[wp.uint64],
    pad_poses_mm: wp.array[wp.transform],
    ray_origins_mm: wp.array2d[wp.vec3],
    gaps_mm: wp.array3d[float],
) -> None:
    """Cast a ray along the pad's normal through one pixel, and keep the minimum of its gap and the previous one."""
    pad, row, column = wp.tid()
    origin_mm = wp.transform_point(pad_poses_mm[pad], ray_origins_mm[row, column])
    direction = wp.transform_vector(pad_poses_mm[pad], wp.vec3(0.0, 0.0, 1.0))
    hit = wp.mesh_query_ray(mesh_ids[pad], origin_mm, direction, 2.0 * MAX_GAP_MM)
    if hit.result:
        gaps_mm[pad, row, column] = wp.min(gaps_mm[pad, row, column], hit.t - MAX_GAP_MM)


class ColliderSurface:
    """The collider meshes of one rigid body, as they were spawned. They may differ between environments.

    Args:
        prim_path: The path expression of the body.
        layout: The layout of the pads from which rays are cast.
        env_count: The number of environments.
        device: The simulation's device.

    Raises:
        SimulationError: An environment has no body at `prim_path`, or the body has no supported collider.
    """

    def __init__(self, prim_path: str, layout: PadLayout, env_count: int, device: str) -> None:
        u_mm, v_mm = torch.meshgrid(*compute_pixel_centres_mm(layout), indexing="xy")
        self._ray_origins_mm = torch.dstack([u_mm, v_mm, torch.full_like(u_mm, -MAX_GAP_MM)]).to(device)
        self._meshes = []  # A mesh ID is valid only while its `wp.Mesh` is referenced.
        mesh_ids = np.zeros(env_count, np.int64)
        for body, env_ids in _iter_prototypes(prim_path):
            mesh_mm = _build_collider_mesh_mm(body)
            vertices = wp.array(mesh_mm.vertices, dtype=wp.vec3, device=device)
            vertex_indices = wp.array(mesh_mm.faces.ravel(), dtype=wp.int32, device=device)
            warp_mesh = wp.Mesh(vertices, vertex_indices)
            self._meshes.append(warp_mesh)
            mesh_ids[env_ids] = warp_mesh.id
        if not mesh_ids.all():
            raise SimulationError(f"the tactile sensor needs a rigid body at {prim_path} in every environment")
        self._mesh_ids = torch.from_numpy(mesh_ids).to(device)

    def update_gaps(self, gaps_mm: Tensor, env_ids: Tensor, pad_positions_m: Tensor, pad_quaternions: Tensor) -> None:
        """Reduce `gaps_mm` in place wherever this surface is closer to the pad.

        Args:
            gaps_mm: The distance from each pixel to the nearest surface, shape (pads, v, u). Negative is penetration.
            env_ids: The environment of each pad, shape (pads,).
            pad_positions_m: The origin of each pad in the body's frame, shape (pads, 3).
            pad_quaternions: The orientation (x, y, z, w) of each pad in the body's frame, shape (pads, 4).
        """
        mesh_ids = wp.from_torch(self._mesh_ids[env_ids], wp.uint64)
        pad_poses_mm = wp.from_torch(torch.hstack([1000 * pad_positions_m, pad_quaternions]), wp.transform)
        arguments = [mesh_ids, pad_poses_mm, wp.from_torch(self._ray_origins_mm, wp.vec3), wp.from_torch(gaps_mm)]
        wp.launch(_cast_rays, gaps_mm.shape, arguments, device=mesh_ids.device)


def _iter_prototypes(prim_path: str) -> Iterator[tuple[Usd.Prim, np.ndarray]]:
    """Yield each source prim that is cloned to `prim_path`, with the IDs of the environments that contain the clone."""
    simulation = SimulationContext.instance()
    clone_plan = simulation.get_clone_plan()
    source_paths = cloner.path.get_asset_prototype_paths(clone_plan)
    templates, asset_starts, env_ids, env_starts = cloner.path.get_world_prototype_asset_templates(
        clone_plan, include_world_indices=True
    )
    for group_index in range(1, len(asset_starts) - 1):
        for asset_index in range(asset_starts[group_index], asset_starts[group_index + 1]):
            source_path = source_paths[clone_plan.topology.world_prototypes[asset_index]]
            path_match = cloner.path.match(prim_path, templates[asset_index])
            if not source_path or not path_match:
                continue
            prim = simulation.stage.GetPrimAtPath(source_path + path_match.suffix)
            if prim:
                yield prim, env_ids[env_starts[group_index] : env_starts[group_index + 1]]


def _build_collider_mesh_mm(body: Usd.Prim) -> trimesh.Trimesh:
    """Merge the colliders of `body` into one mesh, in millimetres, in the body's frame without its scale."""
    transforms = UsdGeom.XformCache()
    world_to_body = transforms.GetLocalToWorldTransform(body).RemoveScaleShear().GetInverse()
    colliders = get_all_matching_child_prims(body.GetPath(), lambda prim: prim.HasAPI(UsdPhysics.CollisionAPI))
    meshes = []
    for collider in colliders:
        for shape in get_all_matching_child_prims(collider.GetPath(), lambda prim: prim.IsA(UsdGeom.Gprim)):
            shape_to_body = np.array(transforms.GetLocalToWorldTransform(shape) * world_to_body).T
            meshes.append(_convert_to_mesh(shape).apply_transform(shape_to_body))
    if not meshes:
        raise SimulationError(f"{body.GetPath()} has no collider, which the tactile sensor needs")
    return trimesh.util.concatenate(meshes).apply_scale(1000)


def _convert_to_mesh(shape: Usd.Prim) -> trimesh.Trimesh:
    """Tessellate a geometric prim in its own frame."""
    shape_type = shape.GetTypeName()
    if shape_type == "Mesh":
        return create_trimesh_from_geom_mesh(shape)
    if shape_type == "Cube":
        return trimesh.creation.box([shape.GetAttribute("size").Get()] * 3)
    if shape_type == "Sphere":
        return trimesh.creation.icosphere(_SPHERE_SUBDIVISION_COUNT, shape.GetAttribute("radius").Get())
    if shape_type not in ("Cylinder", "Capsule"):
        raise SimulationError(
            f"the tactile sensor does not support the {shape_type} collider {shape.GetPath()}; use a mesh collider"
        )

    radius = shape.GetAttribute("radius").Get()
    height = shape.GetAttribute("height").Get()
    if shape_type == "Cylinder":
        mesh_along_z = trimesh.creation.cylinder(radius, height, _CYLINDER_SECTION_COUNT)
    else:
        mesh_along_z = trimesh.creation.capsule(height, radius, (_CYLINDER_SECTION_COUNT, _CYLINDER_SECTION_COUNT))
    axis = np.eye(3)["XYZ".index(shape.GetAttribute("axis").Get())]
    return mesh_along_z.apply_transform(trimesh.geometry.align_vectors([0, 0, 1], axis))
