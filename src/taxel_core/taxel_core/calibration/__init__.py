"""Pad calibrations and their YAML file. The submodules also define the protocols and labels for recording one."""

from taxel_core.calibration.file_format import decode_pad_values, encode_pad_values
from taxel_core.calibration.orientation import Orientation
from taxel_core.calibration.pad_calibration import VOLTS_PER_COUNT, Calibration
from taxel_core.calibration.parameters import NOMINAL_BETA_SPREAD, ResponseParams

__all__ = [
    "NOMINAL_BETA_SPREAD",
    "VOLTS_PER_COUNT",
    "Calibration",
    "Orientation",
    "ResponseParams",
    "decode_pad_values",
    "encode_pad_values",
]
