"""The 2F-85 through the text protocol of Robotiq's URCap."""

import re
import socket

from taxel_devices.gripper.registers import CommandRegisters, StatusRegisters
from taxel_devices.ports import LinkError

DEFAULT_PORT = 63352
# The maximum of each status variable, in the order of the fields of `StatusRegisters`.
STATUS_VARIABLES = {"ACT": 1, "GTO": 1, "STA": 3, "OBJ": 3, "FLT": 255, "PRE": 255, "POS": 255}
_MAX_PORT = 0xFFFF
_ACK_PATTERN = rb"ack\s*"
_RECEIVE_BYTES = 1024
_MAX_RESPONSE_BYTES = 64


class UrcapLink:
    """A `GripperLink` over TCP. `address` is HOST or HOST:PORT; any other value raises `LinkError`."""

    def __init__(self, address: str, timeout_s: float) -> None:
        parts = re.fullmatch(r"(?P<host>[^:/\s]+)(?::(?P<port>\d{1,5}))?", address)
        if not parts or int(parts["port"] or 0) > _MAX_PORT:
            raise LinkError(f"the URCap address must be HOST or HOST:PORT, got {address!r}")
        self._host = parts["host"]
        self._port = int(parts["port"] or DEFAULT_PORT)
        self._timeout_s = timeout_s
        self._socket: socket.socket | None = None

    def exchange(self, command: CommandRegisters | None) -> StatusRegisters:
        """See `GripperLink`."""
        try:
            if command is not None:
                self._send_request(_format_command(command), _ACK_PATTERN)
            values = [self._read_variable(name) for name in STATUS_VARIABLES]
        except OSError as error:
            self.close()  # Otherwise a late response could be mistaken for that of the next request.
            raise LinkError(f"the request to the URCap at {self._host}:{self._port} failed: {error}") from error
        return StatusRegisters.from_values(values)

    def close(self) -> None:
        """See `GripperLink`."""
        if self._socket is not None:
            self._socket.close()
            self._socket = None

    def _read_variable(self, name: str) -> int:
        response = self._send_request(f"GET {name}", name.encode() + rb" (\d{1,3})\r?\n")
        value = int(response[1])
        if value > STATUS_VARIABLES[name]:
            raise OSError(f"`GET {name}` must return at most {STATUS_VARIABLES[name]}, got {value}")
        return value

    def _send_request(self, line: str, response_pattern: bytes) -> re.Match[bytes]:
        """Send one line, and receive until the response matches. Raise `OSError` if it no longer can."""
        if self._socket is None:
            self._socket = socket.create_connection((self._host, self._port), self._timeout_s)
            self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._socket.sendall(line.encode() + b"\n")
        response = b""
        while not (match := re.fullmatch(response_pattern, response)):
            is_complete = response.endswith(b"\n") or len(response) > _MAX_RESPONSE_BYTES
            data = b"" if is_complete else self._socket.recv(_RECEIVE_BYTES)
            if not data:
                raise OSError(f"`{line}` returned {response[:_MAX_RESPONSE_BYTES]!r}")
            response = (response + data).lstrip()
        return match


def _format_command(command: CommandRegisters) -> str:
    if command.go:
        # A move never sets ACT, so that it cannot start an activation, however the URCap handles that variable.
        return f"SET POS {command.target_ticks} SPE {command.speed} FOR {command.current} GTO 1"
    if command.activate:
        return "SET GTO 0 ACT 1"
    # A reset also clears the emergency release (ATR), which would otherwise undo the next activation.
    return "SET GTO 0 ACT 0 ATR 0"
