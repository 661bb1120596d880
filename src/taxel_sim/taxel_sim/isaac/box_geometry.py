"""Warp functions that compute the contact points of two oriented boxes.

The separating axis test finds the axis of minimum overlap among the 6 face normals and the 9 cross products of edge
directions. A face normal is preferred unless an edge pair overlaps clearly less. A face contact yields the corners of
the incident face, clipped to the reference face. An edge contact yields one point. Lengths are in metres.
"""

# Warp compiles a bare literal as a constant, and `int(0)` or `float(x)` as a mutable variable.
# ruff: noqa: UP018, RUF046
# mypy: disable-error-code="call-arg"

from typing import Any

import warp as wp

MAX_BOX_CONTACT_POINTS = 8  # A quadrilateral that is clipped by four planes has at most eight corners.
_MAX_EDGE_TO_FACE_DEPTH_RATIO = 0.95  # An edge pair is used only below this fraction of the smallest face overlap.
_MIN_EDGE_ANGLE_RAD = 1e-3  # The cross product of edges at a smaller angle is too inaccurate to be an axis.
_INITIAL_DEPTH_M = 1e9  # The initial value of a running minimum.

# Warp creates these types at run time, so mypy accepts them in annotations only as `Any`.
_Polygon: Any = wp.types.matrix((MAX_BOX_CONTACT_POINTS, 3), wp.float32)
_Depths: Any = wp.types.vector(MAX_BOX_CONTACT_POINTS, wp.float32)


@wp.struct
class OrientedBox:
    """A box in the world frame."""

    centre: wp.vec3
    axes: wp.mat33  # One unit axis per row.
    half_size: wp.vec3


@wp.struct
class ContactManifold:
    """The contact points of two boxes."""

    point_count: int
    points: _Polygon  # In the world frame, midway between the two surfaces.
    depths: _Depths  # The penetration depth of each point.
    normal: wp.vec3  # From the first box to the second.


@wp.func
def _compute_overlap(first: OrientedBox, second: OrientedBox, axis: wp.vec3) -> float:
    """Return the overlap of the boxes' projections onto the unit vector `axis`. It is negative for a gap."""
    first_radius = wp.dot(wp.abs(first.axes * axis), first.half_size)
    second_radius = wp.dot(wp.abs(second.axes * axis), second.half_size)
    centre_distance = wp.abs(wp.dot(second.centre - first.centre, axis))
    return first_radius + second_radius - centre_distance


@wp.func
def _align_axis(first: OrientedBox, second: OrientedBox, axis: wp.vec3) -> wp.vec3:
    """Return `axis` or its negative, whichever points from `first` to `second`."""
    return axis * wp.sign(wp.dot(second.centre - first.centre, axis))


@wp.func
def _clip_polygon(polygon: _Polygon, corner_count: int, axis: wp.vec3, limit: float) -> tuple[_Polygon, int]:
    """Clip a convex polygon to the half-space `dot(x, axis) <= limit`. Return the result and its corner count."""
    clipped = _Polygon()
    clipped_count = int(0)
    for index in range(corner_count):
        corner = polygon[index]
        next_corner = polygon[(index + 1) % corner_count]
        distance = wp.dot(corner, axis) - limit
        next_distance = wp.dot(next_corner, axis) - limit
        if distance <= 0.0 and clipped_count < MAX_BOX_CONTACT_POINTS:
            clipped[clipped_count] = corner
            clipped_count += 1
        if distance * next_distance < 0.0 and clipped_count < MAX_BOX_CONTACT_POINTS:
            clipped[clipped_count] = wp.lerp(corner, next_corner, distance / (distance - next_distance))
            clipped_count += 1
    return clipped, clipped_count


@wp.func
def _find_incident_face(reference: OrientedBox, incident: OrientedBox, normal: wp.vec3) -> _Polygon:
    """Return the corners of the face of `incident` that opposes `normal`, relative to the centre of `reference`."""
    cosines = incident.axes * normal
    face_axis = int(wp.argmax(wp.abs(cosines)))
    face_offset = incident.axes[face_axis] * incident.half_size[face_axis] * wp.sign(cosines[face_axis])
    face_centre = incident.centre - reference.centre - face_offset
    half_edge_u = incident.axes[(face_axis + 1) % 3] * incident.half_size[(face_axis + 1) % 3]
    half_edge_v = incident.axes[(face_axis + 2) % 3] * incident.half_size[(face_axis + 2) % 3]
    polygon = _Polygon()
    polygon[0] = face_centre + half_edge_u + half_edge_v
    polygon[1] = face_centre - half_edge_u + half_edge_v
    polygon[2] = face_centre - half_edge_u - half_edge_v
    polygon[3] = face_centre + half_edge_u - half_edge_v
    return polygon


@wp.func
def _compute_face_contact(reference: OrientedBox, face_axis: int, incident: OrientedBox) -> ContactManifold:
    """Return the contact points of `incident` on the face of `reference` that is normal to axis `face_axis`."""
    normal = _align_axis(reference, incident, reference.axes[face_axis])
    polygon = _find_incident_face(reference, incident, normal)
    corner_count = int(4)
    for offset in range(1, 3):
        side_axis = (face_axis + offset) % 3
        limit = reference.half_size[side_axis]
        polygon, corner_count = _clip_polygon(polygon, corner_count, reference.axes[side_axis], limit)
        polygon, corner_count = _clip_polygon(polygon, corner_count, -reference.axes[side_axis], limit)

    points = _Polygon()
    depths = _Depths()
    point_count = int(0)
    for index in range(corner_count):
        depth = reference.half_size[face_axis] - wp.dot(polygon[index], normal)
        if depth > 0.0:
            points[point_count] = reference.centre + polygon[index] + 0.5 * depth * normal
            depths[point_count] = depth
            point_count += 1
    return ContactManifold(point_count, points, depths, normal)


@wp.func
def _find_support_edge_midpoint(box: OrientedBox, edge_axis: int, direction: wp.vec3) -> wp.vec3:
    """Return the midpoint of the edge, of the four along axis `edge_axis`, that is furthest along `direction`."""
    local_midpoint = wp.cw_mul(wp.sign(box.axes * direction), box.half_size)
    local_midpoint[edge_axis] = 0.0
    return box.centre + local_midpoint * box.axes


@wp.func
def _compute_edge_contact(
    first: OrientedBox, first_axis: int, second: OrientedBox, second_axis: int, depth: float
) -> ContactManifold:
    """Return the point at which an edge of `first` crosses an edge of `second`."""
    first_direction = first.axes[first_axis]
    second_direction = second.axes[second_axis]
    normal = _align_axis(first, second, wp.normalize(wp.cross(first_direction, second_direction)))
    first_midpoint = _find_support_edge_midpoint(first, first_axis, normal)
    second_midpoint = _find_support_edge_midpoint(second, second_axis, -normal)

    # Intersect the first edge with the plane that contains the second edge and the contact normal.
    plane_normal = wp.cross(normal, second_direction)
    edge_coordinate = wp.dot(second_midpoint - first_midpoint, plane_normal) / wp.dot(first_direction, plane_normal)
    edge_coordinate = wp.clamp(edge_coordinate, -first.half_size[first_axis], first.half_size[first_axis])

    points = _Polygon()
    depths = _Depths()
    points[0] = first_midpoint + edge_coordinate * first_direction - 0.5 * depth * normal
    depths[0] = depth
    return ContactManifold(1, points, depths, normal)


@wp.func
def compute_box_contact(first: OrientedBox, second: OrientedBox) -> ContactManifold:
    """Return the contact points of two boxes. There are none if an axis separates the boxes."""
    face_index = int(0)  # 0 to 2 are the axes of `first`, and 3 to 5 those of `second`.
    face_depth = float(_INITIAL_DEPTH_M)
    for index in range(6):
        depth = _compute_overlap(first, second, wp.where(index < 3, first.axes, second.axes)[index % 3])
        if depth < face_depth:
            face_index = index
            face_depth = depth
    if face_depth <= 0.0:
        return ContactManifold()

    edge_pair_index = int(0)  # 3 * (axis of `first`) + (axis of `second`).
    edge_depth = float(_INITIAL_DEPTH_M)
    for index in range(9):
        axis = wp.cross(first.axes[index // 3], second.axes[index % 3])
        if wp.length(axis) > _MIN_EDGE_ANGLE_RAD:
            depth = _compute_overlap(first, second, wp.normalize(axis))
            if depth < edge_depth:
                edge_pair_index = index
                edge_depth = depth
    if edge_depth <= 0.0:
        return ContactManifold()

    if edge_depth < _MAX_EDGE_TO_FACE_DEPTH_RATIO * face_depth:
        return _compute_edge_contact(first, edge_pair_index // 3, second, edge_pair_index % 3, edge_depth)
    if face_index < 3:
        return _compute_face_contact(first, face_index, second)
    swapped = _compute_face_contact(second, face_index - 3, first)
    return ContactManifold(swapped.point_count, swapped.points, swapped.depths, -swapped.normal)
