"""The reader and the emulator of each sensor, by the sensor's name."""

from collections.abc import Callable
from typing import Protocol

import numpy as np

from taxel_core.calibration import Orientation
from taxel_core.errors import InvalidArgumentError
from taxel_core.sensors import FLEXITAC_SENSOR, TSF85_SENSOR, Grid
from taxel_devices.tactile.flexitac.emulator import FlexitacEmulator
from taxel_devices.tactile.flexitac.reader import ROW_COUNTS, FlexitacReader, parse_ports
from taxel_devices.tactile.interface import TactileEmulator, TactileReader
from taxel_devices.tactile.tsf85.emulator import Tsf85Emulator
from taxel_devices.tactile.tsf85.protocol import FIRMWARES
from taxel_devices.tactile.tsf85.reader import Tsf85Reader


class SensorDriver(Protocol):
    """The factory for one sensor. To support another sensor, implement it and add it to `_DRIVERS`.

    Attributes:
        device_name: The name of the USB device in messages.
        row_counts: The valid non-zero values of `rows`. Empty if the number of rows is fixed.
    """

    device_name: str
    row_counts: tuple[int, ...]

    def parse_ports(self, text: str) -> list[str]:
        """Split the value of a `port` argument into one path per serial port."""

    def create_reader(
        self, port: str, orientation: Orientation, now_ns: Callable[[], int], *, rows: int, shared_clock: bool
    ) -> TactileReader:
        """See the function `create_reader`."""

    def create_emulator(
        self, grid: Grid, read_counts: Callable[[], np.ndarray], firmware: str, board_rate_hz: int
    ) -> TactileEmulator:
        """See the function `create_emulator`."""


class _Tsf85Driver(SensorDriver):
    """One hub serves both pads on one port."""

    device_name = "hub"
    row_counts = ()

    def parse_ports(self, text: str) -> list[str]:
        return [text]

    def create_reader(
        self, port: str, orientation: Orientation, now_ns: Callable[[], int], *, rows: int, shared_clock: bool
    ) -> TactileReader:
        return Tsf85Reader(port, orientation, now_ns, shared_clock=shared_clock)

    def create_emulator(
        self, grid: Grid, read_counts: Callable[[], np.ndarray], firmware: str, board_rate_hz: int
    ) -> TactileEmulator:
        return Tsf85Emulator(read_counts, firmware)


class _FlexitacDriver(SensorDriver):
    """Each pad has its own board and port."""

    device_name = "FlexiTac"
    row_counts = ROW_COUNTS

    def parse_ports(self, text: str) -> list[str]:
        return parse_ports(text)

    def create_reader(
        self, port: str, orientation: Orientation, now_ns: Callable[[], int], *, rows: int, shared_clock: bool
    ) -> TactileReader:
        return FlexitacReader(parse_ports(port), orientation, now_ns, rows=rows, shared_clock=shared_clock)

    def create_emulator(
        self, grid: Grid, read_counts: Callable[[], np.ndarray], firmware: str, board_rate_hz: int
    ) -> TactileEmulator:
        return FlexitacEmulator(read_counts, grid.pad_count, board_rate_hz)


_DRIVERS: dict[str, SensorDriver] = {TSF85_SENSOR.name: _Tsf85Driver(), FLEXITAC_SENSOR.name: _FlexitacDriver()}


def get_driver(sensor_name: str) -> SensorDriver:
    """Return the driver of a sensor.

    Raises:
        InvalidArgumentError: If there is no sensor of that name.
    """
    if sensor_name not in _DRIVERS:
        raise InvalidArgumentError(f"sensor must be one of {', '.join(_DRIVERS)}, got {sensor_name!r}")
    return _DRIVERS[sensor_name]


def create_reader(
    sensor_name: str,
    port: str,
    orientation: Orientation,
    now_ns: Callable[[], int],
    *,
    rows: int = 0,
    shared_clock: bool = False,
) -> TactileReader:
    """Create the reader of a sensor. It opens its ports at the first `read`.

    Args:
        sensor_name: `Sensor.name`.
        port: The port of a TSF-85 hub, which may be empty to find it by USB id, or FlexiTac ports as `LEFT[,RIGHT]`.
        orientation: How the pads are mounted.
        now_ns: The clock that frames are stamped with.
        rows: The rows of each FlexiTac pad, or 0 for all rows that its board sends. A TSF-85 ignores it.
        shared_clock: Whether the device is a simulator's emulator that runs on the clock `now_ns`.

    Raises:
        InvalidArgumentError: If `sensor_name`, `port` or `rows` is invalid.
    """
    return get_driver(sensor_name).create_reader(port, orientation, now_ns, rows=rows, shared_clock=shared_clock)


def create_emulator(
    grid: Grid,
    read_counts: Callable[[], np.ndarray],
    firmware: str = FIRMWARES[0],
    board_rate_hz: int = FLEXITAC_SENSOR.rate_hz,
) -> TactileEmulator:
    """Create the emulator of the sensor of `grid`.

    Args:
        grid: The layout and the number of pads.
        read_counts: Returns a new reading in the device's order, shape (fingers, taxels).
        firmware: The firmware version of a TSF-85 hub. A FlexiTac ignores it.
        board_rate_hz: The frame rate of a FlexiTac board. A TSF-85 ignores it.
    """
    return get_driver(grid.sensor.name).create_emulator(grid, read_counts, firmware, board_rate_hz)
