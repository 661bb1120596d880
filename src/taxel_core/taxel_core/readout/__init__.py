"""The readout model: how the signal (counts - baseline) / β of a real pad deviates from the response r of Eq. 1."""

from taxel_core.readout.model import ForwardReadout, InverseReadout, invert_series
from taxel_core.readout.parameters import ReadoutParams
from taxel_core.readout.real_pad import REAL_PAD_READOUT

__all__ = ["REAL_PAD_READOUT", "ForwardReadout", "InverseReadout", "ReadoutParams", "invert_series"]
