"""The configuration of the tactile sensor. This module can be imported before Isaac Lab is launched."""

from dataclasses import MISSING
from typing import Any

from isaaclab.sensors import OffsetCfg, SensorBaseCfg
from isaaclab.utils import configclass

_REQUIRED: Any = MISSING  # Isaac Lab's marker for a required field, typed so that it is a valid default of any field.


@configclass
class TactileSensorCfg(SensorBaseCfg):
    """A pair of tactile pads in an `InteractiveSceneCfg`. Each path must match one rigid body per environment.

    Attributes:
        prim_path: The body in whose frame G is expressed, such as the gripper's base.
        pads: The bodies on which the left and the right pad are mounted.
        objects: The bodies whose contacts with the pads are measured.
        calibration: The path of a calibration file. If empty, the sensor uses the paper's parameters.
        offsets: The frame of each pad on its body. The origin is the centre of the pad's surface, x is along u, y is
            along v, and z points outwards.
        noise: Whether to add the calibration's noise per taxel, between its readout model and the inverse of that.
    """

    class_type: type | str = "taxel_sim.isaac.sensor:TactileSensor"
    pads: tuple[str, str] = _REQUIRED
    objects: list[str] = _REQUIRED
    calibration: str = ""
    offsets: tuple[OffsetCfg, OffsetCfg] = (OffsetCfg(), OffsetCfg())
    noise: bool = True
