"""The geometry of contacts."""

from taxel_core.contacts import Contact


def test_grasp_is_mirrored_on_right_pad():
    size = {"width_mm": 4, "length_mm": 100}
    left, right = Contact("both", "rectangle", u_mm=3, v_mm=5, angle_deg=30, **size).split_by_pad()
    assert left == Contact("left", "rectangle", u_mm=3, v_mm=5, angle_deg=30, **size)
    assert right == Contact("right", "rectangle", u_mm=-3, v_mm=5, angle_deg=-30, **size)
