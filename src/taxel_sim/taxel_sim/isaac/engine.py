"""The Isaac Lab physics engine, which uses the Newton back end."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial

import numpy as np
import warp as wp
from isaaclab.assets import AssetBaseCfg
from isaaclab.scene import InteractiveScene, InteractiveSceneCfg
from isaaclab.sim import SimulationCfg, SimulationContext
from isaaclab_newton.cloner import newton_builder_world_hook
from isaaclab_newton.physics import MJWarpSolverCfg, NewtonCfg, NewtonManager, NewtonShapeCfg
from newton import ModelFlags

from taxel_sim.engines.mujoco_parameters import compute_geom_size, compute_spring_stabilizers
from taxel_sim.isaac.arrays import ArrayIndex, map_names_to_indices, write_array
from taxel_sim.isaac.contacts import ContactManager, add_contact_pairs, compute_contact_capacity
from taxel_sim.isaac.launch import get_device
from taxel_sim.isaac.usd import CAPSULE_SUFFIX, create_spawner_cfg, get_child_link_name
from taxel_sim.scene import ResetState, Scene

# Permutations of a pose, which is a position and a quaternion. A `Scene` uses (w, x, y, z), and Newton (x, y, z, w).
_POSE_TO_XYZW = [0, 1, 2, 4, 5, 6, 3]
_POSE_TO_WXYZ = [0, 1, 2, 6, 3, 4, 5]
_ALL_ENVS = slice(None)
_RENDER_INTERVAL_STEPS = 10
_CONSTRAINT_ROWS_PER_CONTACT = 3
# MuJoCo's default. MuJoCo Warp raises it to 1e-6, which is too inaccurate for a light part between heavy drives.
_SOLVER_TOLERANCE = 1e-8


def _start_standalone_simulation(simulation_cfg: SimulationCfg, scene_cfg: InteractiveSceneCfg) -> None:
    context = SimulationContext(simulation_cfg)
    context.register_interactive_scene(InteractiveScene(scene_cfg))
    context.reset()


class IsaacEngine:
    """An implementation of `taxel_sim.scene.Engine`, which documents the public methods.

    Isaac Lab must already be launched in this process, and must have no simulation yet.

    Args:
        scene: The model of one environment.
        env_count: The number of copies of `scene` to simulate.
        start_simulation: Creates and starts the simulation. A `DirectRLEnv` passes its own initializer.
    """

    def __init__(
        self,
        scene: Scene,
        env_count: int,
        start_simulation: Callable[[SimulationCfg, InteractiveSceneCfg], None] = _start_standalone_simulation,
    ) -> None:
        scene_cfg = _create_scene_cfg(scene, env_count)
        NewtonManager.request_extended_contact_attribute("force")
        with newton_builder_world_hook(partial(add_contact_pairs, scene)):
            start_simulation(_create_simulation_cfg(scene), scene_cfg)

        self._scene = scene
        self._env_count = env_count
        self._simulation = SimulationContext.instance()
        self._model = NewtonManager.get_model()
        self._state = NewtonManager.get_state_0()
        self._solver = NewtonManager._solver
        self._solver.mjw_model.opt.tolerance.fill_(_SOLVER_TOLERANCE)
        self._step_graph: wp.Graph | None = None
        self._build_index_tables()

        inertias = self._read_array(self._model.body_inertia)[0]
        masses_kg = self._read_array(self._model.body_mass)[0]
        self._inertias_per_kg = inertias / masses_kg[:, None, None]

        self._contacts = ContactManager(scene, env_count)
        body_count = len(self._body_indices)
        self._body_positions_m = np.zeros((env_count, body_count, 3))
        self._body_rotations = np.tile(np.eye(3), (env_count, body_count, 1, 1))
        self._compile_kernels()

    def reset(self, env_ids: np.ndarray, state: ResetState) -> None:
        """Set the environments `env_ids` to `state`, with zero velocity."""
        self._update_model(env_ids, state)
        self._reset_joints(env_ids, state.joint_positions)
        control = NewtonManager.get_control()
        servo_positions = self._read_array(self._state.joint_q)[np.ix_(env_ids, self._servo_position_indices)]
        self._write_array(control.joint_target_q, np.ix_(env_ids, self._servo_target_indices), servo_positions)
        # A step into the spare state computes the forces without moving the bodies. The first step counts the contact
        # points that share each stiffness, and the second computes the forces with those counts.
        for _ in range(2):
            self._solver.step(self._state, NewtonManager.get_state_1(), control, None, self._scene.step_s)
            self._read_solver_outputs(env_ids)

    def pin_joint(self, joint: str, position: np.ndarray) -> None:
        """Set the position of one joint in every environment, and zero its velocity."""
        self._set_joint_position(_ALL_ENVS, joint, np.atleast_2d(position))
        velocity_slice = self._get_joint_slice(self._velocity_starts, joint)
        self._write_array(self._state.joint_qd, (_ALL_ENVS, velocity_slice), 0.0)

    def step(self, servo_targets: np.ndarray) -> None:
        """Advance by `Scene.step_s`. `servo_targets` has shape (n, servos)."""
        control = NewtonManager.get_control()
        self._write_array(control.joint_target_q, (_ALL_ENVS, self._servo_target_indices), servo_targets)
        if self._step_graph is not None:
            wp.capture_launch(self._step_graph)
        else:
            is_render_due = self._simulation.get_physics_step_count() % self._simulation.cfg.render_interval == 0
            self._simulation.step(render=is_render_due)
        self._read_solver_outputs(_ALL_ENVS)

    def get_body_poses(self, bodies: Sequence[str]) -> tuple[np.ndarray, np.ndarray]:
        """Return the positions (n, bodies, 3) and rotation matrices (n, bodies, 3, 3) in the world frame."""
        indices = [self._body_indices[name] for name in bodies]
        return self._body_positions_m[:, indices], self._body_rotations[:, indices]

    def get_joint_positions(self, joint: str) -> np.ndarray:
        """Return the coordinates of one joint, shape (n, coordinates)."""
        position_slice = self._get_joint_slice(self._position_starts, joint)
        coordinates = self._read_array(self._state.joint_q)[:, position_slice].astype(float)
        is_free_joint = coordinates.shape[1] > 1
        return coordinates[:, _POSE_TO_WXYZ] if is_free_joint else coordinates

    def get_pad_forces_n(self) -> np.ndarray:
        """Return the normal force on the left and right pad, shape (n, 2)."""
        return self._contacts.pad_forces_n.copy()

    def get_contact_wrench(self, body: str) -> np.ndarray:
        """Return the net contact wrench on one of `Scene.wrench_sensors`, shape (n, 6)."""
        return self._contacts.wrenches[:, self._scene.wrench_sensors.index(body)].copy()

    def _build_index_tables(self) -> None:
        """Find the scene's bodies, shapes, joints and servos in Newton's arrays, within one environment."""
        model = self._model
        self._body_indices = map_names_to_indices(model.body_label, self._env_count)
        self._shape_indices = map_names_to_indices(model.shape_label, self._env_count)
        # The solver's world body maps to -1, so it sorts first and is dropped.
        self._solver_body_ids = np.argsort(self._solver.mjc_body_to_newton.numpy()[0])[1:]
        self._joint_index_by_child = np.argsort(self._read_array(model.joint_child)[0])
        self._joint_indices = {
            joint.name: self._joint_index_by_child[self._body_indices[get_child_link_name(body, joint)]]
            for body in self._scene.bodies
            for joint in body.joints
        }
        self._position_starts = model.joint_q_start.numpy()
        self._velocity_starts = model.joint_qd_start.numpy()
        servo_joint_indices = [self._joint_indices[servo.joint] for servo in self._scene.servos]
        self._servo_position_indices = self._position_starts[servo_joint_indices]
        self._servo_target_indices = model.joint_target_q_start.numpy()[servo_joint_indices]

    def _compile_kernels(self) -> None:
        """Run every kernel once, so that no later call includes compilation time."""
        env_ids = np.arange(self._env_count)
        self._solver.notify_model_changed(ModelFlags.ALL)
        self._contacts.reset(env_ids)
        self._simulation.step()
        self._solver.update_contacts(NewtonManager.get_contacts())
        # Isaac Lab captures a step as a graph only on a GPU. On a CPU, launching each kernel from Python is far slower.
        if self._simulation.device == "cpu" and not self._simulation.visualizers:
            with wp.ScopedCapture("cpu") as capture:
                self._simulation.step()
            self._step_graph = capture.graph
        self._reset_joints(env_ids, {})

    def _reset_joints(self, env_ids: np.ndarray, joint_positions: Mapping[str, np.ndarray]) -> None:
        """Zero all velocities, and set each joint to its entry in `joint_positions` or else to its default."""
        default_positions = self._read_array(self._model.joint_q)[env_ids]
        self._write_array(self._state.joint_q, env_ids, default_positions)
        self._write_array(self._state.joint_qd, env_ids, 0.0)
        for joint, position in joint_positions.items():
            self._set_joint_position(env_ids, joint, position.reshape(len(env_ids), -1))

        articulation_ids = np.arange(self._model.articulation_count).reshape(self._env_count, -1)
        NewtonManager.invalidate_fk(
            env_ids=wp.array(env_ids, dtype=wp.int32, device=self._simulation.device),
            articulation_ids=wp.array(articulation_ids, dtype=wp.int32, device=self._simulation.device),
        )
        self._simulation.forward()

    def _read_solver_outputs(self, env_index: np.ndarray | slice) -> None:
        """Copy the contact forces of the last step, and the body poses at which the solver computed them."""
        data = self._solver.mjw_data
        self._body_positions_m[env_index] = data.xpos.numpy()[env_index][:, self._solver_body_ids]
        self._body_rotations[env_index] = data.xmat.numpy()[env_index][:, self._solver_body_ids]
        self._contacts.measure_forces(self._body_positions_m, env_index)

    def _update_model(self, env_ids: np.ndarray, state: ResetState) -> None:
        """Write the per-episode model parameters of `state`, and notify the solver."""
        changed_flags = 0
        for body_name, mass_kg in state.masses_kg.items():
            self._set_mass(env_ids, body_name, mass_kg)
            changed_flags |= ModelFlags.BODY_INERTIAL_PROPERTIES
        for joint_name, stiffness_n_per_m in state.springs_n_per_m.items():
            self._set_spring(env_ids, joint_name, stiffness_n_per_m, state.joint_positions[joint_name])
            changed_flags |= ModelFlags.JOINT_DOF_PROPERTIES
        for shape_name, size_m in state.sizes_m.items():
            self._set_shape_size(env_ids, shape_name, size_m)
            changed_flags |= ModelFlags.SHAPE_PROPERTIES
        for body_name, pose in state.fixed_poses.items():
            joint_index = self._joint_index_by_child[self._body_indices[body_name]]
            self._write_array(self._model.joint_X_p, (env_ids, joint_index), pose[:, _POSE_TO_XYZW])
            changed_flags |= ModelFlags.JOINT_PROPERTIES
        for pair_name, friction in state.frictions.items():
            self._contacts.set_friction(env_ids, pair_name, friction)
        self._solver.notify_model_changed(changed_flags)
        self._contacts.reset(env_ids)

    def _set_mass(self, env_ids: np.ndarray, body_name: str, mass_kg: np.ndarray) -> None:
        body_index = self._body_indices[body_name]
        inertia = mass_kg[:, None, None] * self._inertias_per_kg[body_index]
        self._write_array(self._model.body_mass, (env_ids, body_index), mass_kg)
        self._write_array(self._model.body_inertia, (env_ids, body_index), inertia)

    def _set_spring(
        self, env_ids: np.ndarray, joint_name: str, stiffness_n_per_m: np.ndarray, rest_position_m: np.ndarray
    ) -> None:
        dof_index = (env_ids, self._velocity_starts[self._joint_indices[joint_name]])
        rotor_inertia_kg, damping_n_s_per_m = compute_spring_stabilizers(self._scene, stiffness_n_per_m)
        self._write_array(self._model.mujoco.dof_passive_stiffness, dof_index, stiffness_n_per_m)
        self._write_array(self._model.mujoco.dof_springref, dof_index, rest_position_m)
        self._write_array(self._model.joint_armature, dof_index, rotor_inertia_kg)
        self._write_array(self._model.joint_damping, dof_index, damping_n_s_per_m)

    def _set_shape_size(self, env_ids: np.ndarray, shape_name: str, size_m: np.ndarray) -> None:
        shapes = {shape.name: shape for body in self._scene.bodies for shape in body.shapes}
        collider_names = {shape_name, shape_name + CAPSULE_SUFFIX} & self._shape_indices.keys()
        for collider_name in collider_names:
            geom_size = compute_geom_size(shapes[shape_name], size_m)
            self._write_array(self._model.shape_scale, (env_ids, self._shape_indices[collider_name]), geom_size)

    def _set_joint_position(self, env_index: np.ndarray | slice, joint: str, position: np.ndarray) -> None:
        is_free_joint = position.shape[1] > 1
        coordinates = position[:, _POSE_TO_XYZW] if is_free_joint else position
        position_slice = self._get_joint_slice(self._position_starts, joint)
        self._write_array(self._state.joint_q, (env_index, position_slice), coordinates)

    def _get_joint_slice(self, starts: np.ndarray, joint: str) -> slice:
        """Return the elements of `joint` in an array whose per-joint start indices are `starts`."""
        joint_index = self._joint_indices[joint]
        return slice(starts[joint_index], starts[joint_index + 1])

    def _read_array(self, array: wp.array) -> np.ndarray:
        """Return a flat Newton array with one row per environment."""
        return array.reshape((self._env_count, -1)).numpy()

    def _write_array(self, array: wp.array, index: ArrayIndex, values: np.ndarray | float) -> None:
        """Write to a flat Newton array. The first axis of `index` is the environment."""
        write_array(array.reshape((self._env_count, -1)), index, values)


def _create_scene_cfg(scene: Scene, env_count: int) -> InteractiveSceneCfg:
    # All environments are at the origin, because float32 positions lose too much precision far from it.
    scene_cfg = InteractiveSceneCfg(num_envs=env_count, env_spacing=0.0)
    scene_cfg.task = AssetBaseCfg(prim_path="{ENV_REGEX_NS}/Task", spawn=create_spawner_cfg(scene))
    return scene_cfg


def _create_simulation_cfg(scene: Scene) -> SimulationCfg:
    contact_capacity = compute_contact_capacity(scene)
    solver_cfg = MJWarpSolverCfg(
        integrator="implicitfast",
        cone="elliptic",
        impratio=scene.friction_stiffness_ratio,
        nconmax=contact_capacity,
        njmax=_CONSTRAINT_ROWS_PER_CONTACT * contact_capacity,
        disable_sensors=True,
    )
    physics_cfg = NewtonCfg(solver_cfg=solver_cfg, default_shape_cfg=NewtonShapeCfg(gap=0.0))
    return SimulationCfg(
        device=get_device(), dt=scene.step_s, render_interval=_RENDER_INTERVAL_STEPS, physics=physics_cfg
    )
