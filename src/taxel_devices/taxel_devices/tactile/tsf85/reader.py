"""The connection to a TSF-85 hub: discovery, starting the stream, and recovery when either is lost."""

import os
import select
import time
from collections.abc import Callable, Iterator
from contextlib import suppress

import serial
from serial.tools import list_ports

from taxel_core.calibration import Orientation
from taxel_core.faults import Fault, FaultCode
from taxel_core.layout import PADS
from taxel_core.timing import MAX_AGE_S, to_ns
from taxel_devices.check_result import CheckResult
from taxel_devices.ports import LinkError, is_pty, open_serial
from taxel_devices.tactile.interface import Capture, TactileFrame
from taxel_devices.tactile.self_test import report_stream_fault
from taxel_devices.tactile.tsf85.frames import FrameBuilder
from taxel_devices.tactile.tsf85.protocol import (
    PACKET_RATE_HZ,
    START_STREAM,
    STOP_STREAM,
    HubCommand,
    PacketParser,
    encode_packet,
)
from taxel_devices.tactile.tsf85.self_test import check_hub

USB_IDS = ((0x16D0, 0x14CC), (0x04B4, 0xF232))  # Vendor and product.
_BOOTLOADER_HINT = "a hub that enumerates as 04b4:b71d is in its bootloader"
_READ_BYTES = 1 << 16
_STREAM_TIMEOUT_NS = to_ns(MAX_AGE_S)
_COMMAND_INTERVAL_NS = to_ns(0.05)  # The hub accepts one command per USB transfer.
_RETRY_INTERVAL_NS = to_ns(0.5)
_MAX_QUERY_COUNT = 4  # A query or its response can be lost.


def list_hub_ports() -> list[str]:
    """Return the ports of all connected hubs, sorted by name."""
    return sorted(port.device for port in list_ports.comports() if (port.vid, port.pid) in USB_IDS)


def find_hub_port() -> str:
    """Return the port of the only connected hub.

    Raises:
        LinkError: If there is no hub, or more than one.
    """
    ports = list_hub_ports()
    if not ports:
        usb_ids = " or ".join(f"{vendor:04x}:{product:04x}" for vendor, product in USB_IDS)
        raise LinkError(f"no TSF-85 hub (USB id {usb_ids}) is plugged in; {_BOOTLOADER_HINT}")
    if len(ports) > 1:
        raise LinkError(f"there are TSF-85 hubs on {' and '.join(ports)}; choose one with port:=")
    return ports[0]


class Tsf85Reader:
    """The `TactileReader` of a TSF-85 hub.

    Args:
        port: The serial port, or an empty string to find the hub by its USB id.
        orientation: How the pads are mounted.
        now_ns: The host clock.
        shared_clock: Whether hub time equals host time, as in a simulator.
    """

    has_auxiliary_channels = True
    startup_timeout_s = None

    def __init__(
        self, port: str, orientation: Orientation, now_ns: Callable[[], int], *, shared_clock: bool = False
    ) -> None:
        self.port = port
        self.is_emulated = False
        self.connection_count = 0
        self.parser = PacketParser()
        self.frame_builder = FrameBuilder(orientation, shared_clock=shared_clock)
        self._requested_port = port
        self._orientation = orientation
        self._now_ns = now_ns
        self._shared_clock = shared_clock
        self._serial: serial.Serial | None = None
        self._link_fault: Fault | None = Fault(FaultCode.LINK_FAILURE, "the hub has not been opened yet")
        self._last_sample_ns = 0
        self._last_attempt_ns = 0  # Of the last connection attempt or command.
        self._query_count = 0

    @property
    def firmware(self) -> str:
        """See `TactileReader`."""
        return self.parser.firmware

    @property
    def serial_numbers(self) -> tuple[str, ...]:
        """See `TactileReader`."""
        return self.parser.serial_numbers

    def read(self, timeout_s: float) -> list[TactileFrame]:
        """See `TactileReader`."""
        if self._serial is None and not self._try_connect():
            time.sleep(timeout_s)
            return []
        try:
            return self._read_frames(timeout_s)
        except OSError:
            self.close()
            self._link_fault = Fault(FaultCode.LINK_FAILURE, f"the hub on {self.port} was unplugged")
            return []

    def find_fault(self) -> Fault | None:
        """See `TactileReader`."""
        return self._link_fault or self.frame_builder.find_fault()

    def get_diagnostics(self) -> dict[str, object]:
        """See `TactileReader`."""
        values: dict[str, object] = {"firmware": self.firmware or "unknown", "skipped_bytes": self.parser.skipped_bytes}
        if rates := self.frame_builder.rates:
            values["frames_hz"] = rates.frames_hz
            values["dropped_packets_hz"] = max(0.0, len(PADS) * PACKET_RATE_HZ - sum(rates.packets_hz))
            for pad, finger in zip(PADS, self._orientation.finger_ids, strict=True):
                values[f"{pad}_packets_hz"] = rates.packets_hz[finger]
                values[f"{pad}_fresh_readings_hz"] = rates.fresh_readings_hz[finger]
        return values

    def evaluate_capture(self, capture: Capture) -> Iterator[CheckResult]:
        """See `TactileReader`."""
        if capture.fault:
            yield report_stream_fault(capture.fault, "hub")
        if self.connection_count:
            yield from check_hub(capture, self.parser, self.frame_builder.rates)

    def close(self) -> None:
        """Stop the stream and close the port."""
        if self._serial is not None:
            with suppress(OSError), self._serial:
                self._serial.write(STOP_STREAM)
            self._serial = None

    def _read_frames(self, timeout_s: float) -> list[TactileFrame]:
        assert self._serial is not None
        fd = self._serial.fileno()
        samples = []
        # os.read takes a third of the time of pyserial's read, and this runs up to 2000 times per second.
        readable = select.select([fd], [], [], timeout_s)[0]
        if readable:
            data = os.read(fd, _READ_BYTES)
            if not data:
                raise OSError("end of file")
            samples = self.parser.feed(data)
        now_ns = self._now_ns()
        if samples:
            self._last_sample_ns = now_ns
            self._link_fault = None
        elif now_ns - self._last_sample_ns > _STREAM_TIMEOUT_NS:
            symptom = "no valid packets" if readable else "no data"
            self._link_fault = Fault(FaultCode.LINK_FAILURE, f"{self.port} sends {symptom}")
        command_interval_ns = _COMMAND_INTERVAL_NS if samples else _RETRY_INTERVAL_NS
        if abs(now_ns - self._last_attempt_ns) > command_interval_ns:
            self._last_attempt_ns = now_ns
            self._send_pending_command(self._serial)
        return self.frame_builder.push(samples, now_ns)

    def _send_pending_command(self, connection: serial.Serial) -> None:
        """Restart a stream that has timed out, or else query the firmware version and then the serial numbers."""
        if self._link_fault is not None:
            connection.write(START_STREAM)
        elif self._query_count < _MAX_QUERY_COUNT and not self.serial_numbers:
            self._query_count += 1
            if not self.firmware:
                connection.write(encode_packet(HubCommand.VERSION))
            elif not self.firmware.startswith("1."):
                connection.write(encode_packet(HubCommand.SERIAL_NUMBERS))

    def _try_connect(self) -> bool:
        """Open the port and start the stream, at most once per `_RETRY_INTERVAL_NS`. Return whether that succeeded."""
        now_ns = self._now_ns()
        if self._last_attempt_ns and abs(now_ns - self._last_attempt_ns) < _RETRY_INTERVAL_NS:
            return False
        self._last_attempt_ns = now_ns
        self._last_sample_ns = now_ns
        try:
            self.port = self._requested_port or find_hub_port()
            self._serial = open_serial(self.port, 0)
            self._serial.write(START_STREAM)
        except (LinkError, OSError) as error:
            self.close()
            self._link_fault = Fault(FaultCode.LINK_FAILURE, str(error))
            return False
        self.parser = PacketParser()
        self.frame_builder = FrameBuilder(self._orientation, shared_clock=self._shared_clock)
        self.is_emulated = is_pty(self.port)
        self.connection_count += 1
        self._query_count = 0
        self._link_fault = Fault(FaultCode.STALE_DATA, f"waiting for the first sample from {self.port}")
        return True
