"""The parameters of the response model (Eq. 1) that all taxels share."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

from taxel_core.calibration.file_format import StoredResponseParams
from taxel_core.io.decoding import convert_record
from taxel_core.sensors import TSF85_SENSOR, Sensor

NOMINAL_BETA_SPREAD = 0.2  # The assumed standard deviation of log β across taxels.
_MAX_SIGMA_MM = 20
_MIN_EXPONENT = 0.05
_MAX_EXPONENT = 3


def check_exponent(name: str, exponent: float) -> None:
    """Raise `ValueError` if an exponent of a response model is outside its valid range."""
    if not _MIN_EXPONENT <= exponent <= _MAX_EXPONENT:
        raise ValueError(f"{name} must be in [{_MIN_EXPONENT}, {_MAX_EXPONENT}], got {exponent}")


@dataclass(frozen=True)
class ResponseParams:
    """The parameters of Eq. 1 that all taxels share. The defaults are the paper's values for a TSF-85.

    Attributes:
        sigma_mm: σ, the standard deviation of the Gaussian that spreads the pressure, along u and along v.
        eta: η, the exponent that is applied pointwise to the spread pressure.
        gamma: γ, the force exponent: r(λF) = λ^γ r(F).
    """

    sigma_mm: tuple[float, float] = TSF85_SENSOR.sigma_mm
    eta: float = TSF85_SENSOR.eta
    gamma: float = TSF85_SENSOR.gamma

    def __post_init__(self) -> None:
        if len(self.sigma_mm) != 2:
            raise ValueError(f"sigma_mm must have two values [u, v], got {list(self.sigma_mm)}")
        if not all(0 < sigma_mm <= _MAX_SIGMA_MM for sigma_mm in self.sigma_mm):
            raise ValueError(f"each sigma_mm must be in (0, {_MAX_SIGMA_MM}], got {list(self.sigma_mm)}")
        check_exponent("eta", self.eta)
        check_exponent("gamma", self.gamma)

    @classmethod
    def from_sensor(cls, sensor: Sensor) -> Self:
        """Return the nominal parameters of a sensor."""
        return cls(sigma_mm=sensor.sigma_mm, eta=sensor.eta, gamma=sensor.gamma)

    @classmethod
    def from_dict(cls, values: Mapping[str, Any]) -> Self:
        """Decode the keys `sigma_mm`, `eta` and `gamma`. Raises `ValueError` if one is missing or invalid."""
        stored = convert_record(values, StoredResponseParams)
        sigma_u_mm, sigma_v_mm = map(float, stored.sigma_mm)
        return cls(sigma_mm=(sigma_u_mm, sigma_v_mm), eta=float(stored.eta), gamma=float(stored.gamma))
