"""Conversion of scene properties to parameters of MuJoCo's solver, which Isaac Lab's Newton back end also uses."""

from collections.abc import Sequence

import numpy as np

from taxel_sim.scene import Box, ContactPair, Cylinder, Scene, Servo

_COMPLIANT_IMPEDANCE = 0.95  # Independent of penetration, so that a compliant contact is a linear spring.
# The smallest product of mass and contact point count for which that impedance is stable at a step of 4 ms.
_MIN_STABLE_MASS_KG = 0.1
_RIGID_IMPEDANCE = 0.999  # With MuJoCo's default, a part under load passes through a thin one.


def get_impedance(pair: ContactPair) -> float:
    """Return the value of the first two elements of the pair's `solimp`.

    The `solref` of a compliant contact is proportional to (1 - impedance) / mass, and a part is ejected if its time
    constant approaches the timestep. A light part therefore gets a higher impedance, at the same stiffness.
    """
    if pair.stiffness_n_per_m is None:
        return _RIGID_IMPEDANCE
    if pair.moving_mass_kg is None:
        return _COMPLIANT_IMPEDANCE
    mass_ratio = pair.moving_mass_kg * pair.min_point_count / _MIN_STABLE_MASS_KG
    return max(_COMPLIANT_IMPEDANCE, 1 - (1 - _COMPLIANT_IMPEDANCE) * mass_ratio)


def compute_rigid_solref(scene: Scene) -> tuple[float, float]:
    """Return `solref` for a rigid contact: a time constant of two steps, and critical damping."""
    return 2 * scene.step_s, 1


def compute_compliant_solref(
    pairs: Sequence[ContactPair], inverse_weight: np.ndarray, point_count: np.ndarray
) -> np.ndarray:
    """Compute `solref` for each point of a critically damped compliant contact.

    A negative `solref` is (-stiffness, -damping), where the stiffness is an acceleration per metre of penetration:

        stiffness = inverse_weight * stiffness_n_per_m * (1 - impedance) / point_count

    Args:
        pairs: The compliant pairs, which correspond to the last axis of the other arguments.
        inverse_weight: The sum of the two bodies' `body_invweight0`, in 1/kg.
        point_count: The number of contact points that share the stiffness.

    Returns:
        The broadcast shape of the arguments, with a last axis of size 2.
    """
    stiffness_n_per_m = np.array([pair.stiffness_n_per_m for pair in pairs])
    impedance = np.array([get_impedance(pair) for pair in pairs])
    stiffness_per_s2 = inverse_weight * stiffness_n_per_m * (1 - impedance) / point_count
    return np.stack([-stiffness_per_s2, -2 * np.sqrt(stiffness_per_s2)], axis=-1)


def compute_spring_stabilizers(scene: Scene, stiffness_n_per_m: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the rotor inertia (kg) and damping (N s/m) that keep an explicitly integrated spring stable."""
    rotor_inertia_kg = 2 * stiffness_n_per_m * scene.step_s**2
    damping_n_s_per_m = stiffness_n_per_m * scene.step_s
    return rotor_inertia_kg, damping_n_s_per_m


def compute_servo_damping(scene: Scene, servo: Servo) -> float:
    """Return the velocity gain that gives `servo.lag_s`, or critical damping if that is None."""
    inertias = {joint.name: joint.rotor_inertia + body.mass_kg for body in scene.bodies for joint in body.joints}
    lag_s = servo.lag_s or 2 * np.sqrt(inertias[servo.joint] / servo.stiffness)
    return servo.stiffness * lag_s


def compute_geom_size(shape: Box, size_m: np.ndarray) -> np.ndarray:
    """Convert full extents (..., 3) to `geom_size`: half extents, or (radius, half length, 0) for a cylinder."""
    if isinstance(shape, Cylinder):
        return size_m[..., [0, 2, 1]] * [0.5, 0.5, 0]
    return size_m / 2
