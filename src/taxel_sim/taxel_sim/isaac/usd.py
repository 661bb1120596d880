"""Conversion of a `Scene` to a USD asset, with one articulation per kinematic tree and one drive per servo."""

import math
from dataclasses import dataclass

import numpy as np
from isaaclab.sim import SpawnerCfg, clone, get_current_stage
from pxr import Gf, Sdf, Usd, UsdGeom, UsdPhysics

from taxel_sim.engines.mujoco_parameters import compute_servo_damping
from taxel_sim.scene import Body, Box, Cylinder, Joint, JointType, Scene, Servo

CAPSULE_SUFFIX = "_capsule"  # Appended to the name of a cylinder to name its second collider.

# The variance of a uniform solid along one of its axes is its squared extent divided by these.
_BOX_VARIANCE_DIVISORS = (12, 12, 12)
_CYLINDER_VARIANCE_DIVISORS = (16, 16, 12)


@dataclass(frozen=True)
class _MassProperties:
    """The mass, the centre of mass (3,) and the inertia tensor about it (3, 3), in the body's frame."""

    mass_kg: float
    centre_of_mass_m: np.ndarray
    inertia_kg_m2: np.ndarray


# USD allows one joint between a body and its parent, so a body with several joints needs nearly massless links.
_INTERMEDIATE_LINK_MASS = _MassProperties(mass_kg=1e-4, centre_of_mass_m=np.zeros(3), inertia_kg_m2=2e-6 * np.eye(3))


def create_spawner_cfg(scene: Scene) -> SpawnerCfg:
    """Return a spawner for `scene`. Each body, shape and joint becomes a prim whose path ends in its name."""

    @clone
    def spawn_asset(prim_path: str, cfg: SpawnerCfg, **_: object) -> Usd.Prim:
        return _AssetBuilder(get_current_stage(), prim_path, scene).build_asset()

    return SpawnerCfg(func=spawn_asset)


def get_child_link_name(body: Body, joint: Joint | None) -> str:
    """Return the child of one of the body's joints: the body for its last joint or None, else an intermediate link."""
    if joint is None or joint is body.joints[-1]:
        return body.name
    return f"{joint.name}_link"


class _AssetBuilder:
    """Defines the prims of one scene under `root_path`."""

    def __init__(self, stage: Usd.Stage, root_path: str, scene: Scene) -> None:
        self._stage = stage
        self._root_path = root_path
        self._scene = scene
        self._servo_by_joint = {servo.joint: servo for servo in scene.servos}
        self._prim_by_body: dict[str, Usd.Prim] = {}

    def build_asset(self) -> Usd.Prim:
        """Define all prims, and return the root."""
        root = UsdGeom.Xform.Define(self._stage, self._root_path).GetPrim()
        for body in self._scene.bodies:
            self._add_body(body)
        return root

    def _add_body(self, body: Body) -> None:
        """Add one link per joint of `body`, and the body's shapes. The links of an articulation are sibling prims."""
        pose_in_parent = _get_local_pose(body)
        if body.parent is None:
            parent = None
            articulation = UsdGeom.Xform.Define(self._stage, f"{self._root_path}/{body.name}_tree").GetPrim()
            UsdPhysics.ArticulationRootAPI.Apply(articulation)
            pose_in_asset = pose_in_parent
        else:
            parent = self._prim_by_body[body.parent]
            articulation = parent.GetParent()
            pose_in_asset = pose_in_parent * UsdGeom.Xformable(parent).GetLocalTransformation()

        for joint in body.joints or [None]:
            link = self._add_link(articulation, body, get_child_link_name(body, joint), pose_in_asset)
            if joint is None:
                self._add_fixed_joint(parent, link, pose_in_parent)
            elif joint.joint_type != JointType.FREE:
                self._add_single_axis_joint(joint, parent, link, pose_in_parent)
            parent = link
            pose_in_parent = Gf.Matrix4d()

        self._prim_by_body[body.name] = link
        for shape in body.shapes:
            shape_path = f"{link.GetPath()}/{shape.name}"
            if isinstance(shape, Cylinder):
                self._add_cylinder(shape_path, shape)
            else:
                self._add_box(shape_path, shape)

    def _add_link(self, articulation: Usd.Prim, body: Body, link_name: str, pose_in_asset: Gf.Matrix4d) -> Usd.Prim:
        xform = UsdGeom.Xform.Define(self._stage, f"{articulation.GetPath()}/{link_name}")
        _set_pose(xform, pose_in_asset)
        link = xform.GetPrim()
        # A body that is fixed to the world must be kinematic for its pose to change between episodes.
        is_fixed_to_world = not body.parent and not body.joints
        UsdPhysics.RigidBodyAPI.Apply(link).CreateKinematicEnabledAttr(is_fixed_to_world)
        _set_float_attribute(link, "mjc:gravcomp", body.gravity_compensated)
        mass_properties = _compute_mass_properties(body) if link_name == body.name else _INTERMEDIATE_LINK_MASS
        _set_mass_properties(link, mass_properties)
        return link

    def _add_fixed_joint(self, parent: Usd.Prim | None, child: Usd.Prim, pose_in_parent: Gf.Matrix4d) -> None:
        usd_joint = UsdPhysics.FixedJoint.Define(self._stage, f"{child.GetPath()}/{child.GetName()}_weld")
        _connect_joint(usd_joint, parent, child, pose_in_parent, joint_rotation=Gf.Quatd(1))

    def _add_single_axis_joint(
        self, joint: Joint, parent: Usd.Prim | None, child: Usd.Prim, pose_in_parent: Gf.Matrix4d
    ) -> None:
        """Add a slide or a hinge. The x axis of the joint's frame is along `joint.axis`."""
        schema = UsdPhysics.PrismaticJoint if joint.joint_type == JointType.SLIDE else UsdPhysics.RevoluteJoint
        usd_joint = schema.Define(self._stage, f"{child.GetPath()}/joints/{joint.name}")
        usd_joint.CreateAxisAttr("X")
        _set_float_attribute(usd_joint.GetPrim(), "newton:armature", joint.rotor_inertia)
        servo = self._servo_by_joint.get(joint.name)
        if servo is not None:
            self._add_drive(usd_joint.GetPrim(), joint, servo)
        joint_rotation = Gf.Rotation(Gf.Vec3d.XAxis(), Gf.Vec3d(*joint.axis)).GetQuat()
        _connect_joint(usd_joint, parent, child, pose_in_parent, joint_rotation)

    def _add_drive(self, joint_prim: Usd.Prim, joint: Joint, servo: Servo) -> None:
        is_slide = joint.joint_type == JointType.SLIDE
        drive = UsdPhysics.DriveAPI.Apply(joint_prim, "linear" if is_slide else "angular")
        gain_scale = 1 if is_slide else math.radians(1)  # The gains of an angular drive are per degree.
        drive.CreateStiffnessAttr(servo.stiffness * gain_scale)
        drive.CreateDampingAttr(compute_servo_damping(self._scene, servo) * gain_scale)

    def _add_box(self, prim_path: str, shape: Box) -> None:
        cube = UsdGeom.Cube.Define(self._stage, prim_path)
        _set_pose(cube, _get_local_pose(shape))
        UsdPhysics.CollisionAPI.Apply(cube.GetPrim())
        cube.CreateSizeAttr(1.0)
        cube.AddScaleOp().Set(Gf.Vec3f(*map(float, shape.size_m)))

    def _add_cylinder(self, prim_path: str, shape: Cylinder) -> None:
        """Add a cylinder collider, and an invisible capsule with the same lateral surface for the pads to contact.

        MuJoCo Warp gives a cylinder a single contact point, about which it would spin between the pads.
        """
        cylinder = UsdGeom.Cylinder.Define(self._stage, prim_path)
        capsule = UsdGeom.Capsule.Define(self._stage, prim_path + CAPSULE_SUFFIX)
        capsule.MakeInvisible()
        for collider in (cylinder, capsule):
            _set_pose(collider, _get_local_pose(shape))
            UsdPhysics.CollisionAPI.Apply(collider.GetPrim())
            collider.CreateRadiusAttr(shape.size_m[0] / 2)
            collider.CreateHeightAttr(shape.size_m[2])


def _connect_joint(
    usd_joint: UsdPhysics.Joint,
    parent: Usd.Prim | None,
    child: Usd.Prim,
    pose_in_parent: Gf.Matrix4d,
    joint_rotation: Gf.Quatd,
) -> None:
    """Attach a joint to its bodies. Its frame is at the child's origin, and is rotated by `joint_rotation`."""
    if parent is not None:
        usd_joint.CreateBody0Rel().AddTarget(parent.GetPath())
    usd_joint.CreateBody1Rel().AddTarget(child.GetPath())
    usd_joint.CreateLocalPos0Attr(Gf.Vec3f(pose_in_parent.ExtractTranslation()))
    usd_joint.CreateLocalRot0Attr(Gf.Quatf(pose_in_parent.ExtractRotationQuat() * joint_rotation))
    usd_joint.CreateLocalRot1Attr(Gf.Quatf(joint_rotation))


def _get_local_pose(element: Body | Box) -> Gf.Matrix4d:
    """Return the pose of a body or shape in its parent's frame. USD matrices multiply row vectors."""
    rotation = Gf.Rotation(Gf.Quatd(*map(float, element.quaternion)))
    return Gf.Matrix4d().SetTransform(rotation, Gf.Vec3d(*map(float, element.position_m)))


def _set_pose(prim: UsdGeom.Xformable, pose: Gf.Matrix4d) -> None:
    prim.AddTranslateOp().Set(pose.ExtractTranslation())
    prim.AddOrientOp().Set(Gf.Quatf(pose.ExtractRotationQuat()))


def _set_float_attribute(prim: Usd.Prim, name: str, value: float) -> None:
    prim.CreateAttribute(name, Sdf.ValueTypeNames.Float).Set(float(value))


def _compute_mass_properties(body: Body) -> _MassProperties:
    """Compute the mass properties of `body`, with its mass divided equally among its shapes.

    For a shape with rotation R, variances s along its axes, and offset d from the centre of mass:

        second_moment = R diag(s) Rᵀ + d dᵀ
        inertia per kg = trace(second_moment) I - second_moment
    """
    shape_poses = [np.array(_get_local_pose(shape)).T for shape in body.shapes]
    centre_of_mass_m = np.mean([pose[:3, 3] for pose in shape_poses], axis=0)
    inertia_sum_m2 = np.zeros((3, 3))
    for shape, pose in zip(body.shapes, shape_poses, strict=True):
        divisors = _CYLINDER_VARIANCE_DIVISORS if isinstance(shape, Cylinder) else _BOX_VARIANCE_DIVISORS
        variances_m2 = np.square(shape.size_m) / divisors
        rotation = pose[:3, :3]
        offset_m = pose[:3, 3] - centre_of_mass_m
        second_moment_m2 = (rotation * variances_m2) @ rotation.T + np.outer(offset_m, offset_m)
        inertia_sum_m2 += np.trace(second_moment_m2) * np.eye(3) - second_moment_m2
    return _MassProperties(
        mass_kg=body.mass_kg,
        centre_of_mass_m=centre_of_mass_m,
        inertia_kg_m2=inertia_sum_m2 * body.mass_kg / len(body.shapes),
    )


def _set_mass_properties(prim: Usd.Prim, properties: _MassProperties) -> None:
    principal_moments, principal_axes = np.linalg.eigh(properties.inertia_kg_m2)
    # Multiplying by the determinant, which is 1 or -1, makes the axes right-handed.
    axes_rotation = Gf.Matrix3d(principal_axes.T * np.linalg.det(principal_axes)).ExtractRotation()
    mass_api = UsdPhysics.MassAPI.Apply(prim)
    mass_api.CreateMassAttr(properties.mass_kg)
    mass_api.CreateCenterOfMassAttr(Gf.Vec3f(*properties.centre_of_mass_m))
    mass_api.CreateDiagonalInertiaAttr(Gf.Vec3f(*principal_moments))
    mass_api.CreatePrincipalAxesAttr(Gf.Quatf(axes_rotation.GetQuat()))
