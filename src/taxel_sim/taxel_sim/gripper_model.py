"""The fingers and pads of the simulated 2F-85, which the scenes of all tasks share."""

from taxel_core.contacts import PAD_STIFFNESS_N_PER_MM
from taxel_core.layout import PADS, PadLayout
from taxel_sim.scene import Body, Box, ContactPair, Joint, JointType, Quaternion, Servo

PAD_BODIES = (f"{PADS[0]}_pad", f"{PADS[1]}_pad")  # Also the names of their shapes and contact pairs.
PAD_THICKNESS_M = 0.006
DEFAULT_PAD_FRICTION = 0.8
FINGER_STIFFNESS_N_PER_MM = 1000.0
FINGER_ROTOR_INERTIA_KG = 40
_PAD_MASS_KG = 0.05


def create_pad_body(name: str, layout: PadLayout, parent: str, joint: str, quaternion: Quaternion) -> Body:
    """Create a pad on a slide joint, whose position is the distance from the parent's origin to the pad's surface.

    Args:
        name: One of `PAD_BODIES`.
        layout: Gives the pad's size.
        parent: The body that carries the fingers.
        joint: The name of the slide joint.
        quaternion: Rotates the parent's axes to the pad's u, v and normal.
    """
    size_m = (layout.size_mm[0] / 1000, layout.size_mm[1] / 1000, PAD_THICKNESS_M)
    return Body(
        name,
        shapes=(Box(name, size_m=size_m, position_m=(0, 0, -PAD_THICKNESS_M / 2)),),
        mass_kg=_PAD_MASS_KG,
        parent=parent,
        quaternion=quaternion,
        joints=(Joint(joint, JointType.SLIDE, axis=(0, 0, -1), rotor_inertia=FINGER_ROTOR_INERTIA_KG),),
        gravity_compensated=True,
    )


def create_pad_contact(
    pad: str, other_shape: str, min_point_count: int, moving_mass_kg: float | None = None
) -> ContactPair:
    """Create the compliant contact between a pad and another shape. `ContactPair` describes the arguments."""
    return ContactPair(
        pad,
        shapes=(pad, other_shape),
        friction=DEFAULT_PAD_FRICTION,
        stiffness_n_per_m=1000 * PAD_STIFFNESS_N_PER_MM,
        min_point_count=min_point_count,
        moving_mass_kg=moving_mass_kg,
    )


def create_finger_servo(joint: str) -> Servo:
    """Create the critically damped servo of a finger joint."""
    return Servo(joint, stiffness=1000 * FINGER_STIFFNESS_N_PER_MM)
