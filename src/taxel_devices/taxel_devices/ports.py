"""Serial ports: opening a real port with informative errors, and providing a pseudo-terminal for an emulator."""

import errno
import os
import select
import tty
from contextlib import suppress
from pathlib import Path

import serial

from taxel_core.errors import DeviceError, OutputExistsError
from taxel_core.faults import FaultCode

DEFAULT_BAUD = 115200
_WRITE_TIMEOUT_S = 0.1
_PTY_READ_BYTES = 4096
_OPEN_ERROR_MESSAGES = {
    errno.ENOENT: "does not exist; is the device plugged in?",
    errno.EACCES: "cannot be opened: permission denied; install docker/99-taxel.rules or join the group dialout",
    errno.EAGAIN: "is in use by another program",
    errno.EBUSY: "is in use by another program",
}


class LinkError(DeviceError):
    """A device is unreachable, or its response is invalid."""

    def __init__(self, message: str, code: FaultCode | None = FaultCode.LINK_FAILURE) -> None:
        super().__init__(message, code)


def open_serial(path: str, timeout_s: float, baud: int = DEFAULT_BAUD) -> serial.Serial:
    """Open a serial port in raw 8N1 mode, with an exclusive lock and an empty input buffer.

    The port is put in low-latency mode if it has one. That shortens the latency timer of an FTDI adapter from 16 ms to
    1 ms, and needs no privileges.

    Raises:
        LinkError: If the port is missing, busy or not accessible.
    """
    try:
        connection = serial.Serial(path, baud, timeout=timeout_s, write_timeout=_WRITE_TIMEOUT_S, exclusive=True)
    except serial.SerialException as error:
        cause = _OPEN_ERROR_MESSAGES.get(error.errno or 0, f"cannot be opened: {error}")
        raise LinkError(f"{path} {cause}") from error
    with suppress(ValueError, NotImplementedError):  # The port's driver, or the operating system, has no such mode.
        connection.set_low_latency_mode(True)
    return connection


def is_pty(path: str) -> bool:
    """Return whether `path` is a pseudo-terminal, as the port of an emulator is."""
    return Path(path).resolve().parent == Path("/dev/pts")


class Pty:
    """The device's end of a pseudo-terminal.

    Args:
        symlink: If given, a symbolic link to create for the port, so that its path is the same in every run.

    Attributes:
        path: The path that a driver opens like a serial port.
        is_plugged: False between `close` and the next `plug_in`.

    Raises:
        OutputExistsError: If `symlink` exists and is not a link to a pseudo-terminal.
    """

    def __init__(self, symlink: Path | None = None) -> None:
        if symlink is not None and symlink.exists():
            is_replaceable = symlink.is_symlink() and is_pty(str(symlink))
            if not is_replaceable:
                raise OutputExistsError(f"{symlink} exists; choose another name for the port")
        self._symlink = symlink
        self.is_plugged = False
        self.plug_in()

    def plug_in(self) -> None:
        """Create the pseudo-terminal, which emulates plugging in the device."""
        self.is_plugged = True
        self._device_fd, self._driver_fd = os.openpty()
        tty.setraw(self._driver_fd)
        os.set_blocking(self._device_fd, False)
        self._unsent = b""
        self.path = os.ttyname(self._driver_fd)
        if self._symlink is not None:
            self._symlink.unlink(missing_ok=True)
            self._symlink.symlink_to(self.path)
            self.path = str(self._symlink)

    def read(self, timeout_s: float = 0.0) -> bytes:
        """Return the bytes that the driver has sent, or no bytes after `timeout_s`."""
        readable, _, _ = select.select([self._device_fd], [], [], timeout_s)
        return os.read(self._device_fd, _PTY_READ_BYTES) if readable else b""

    def write(self, data: bytes) -> None:
        """Send all of `data`, or drop all of it while earlier data is unsent, like a device with a full queue."""
        for chunk in (self._unsent, data):
            sent_count = 0
            with suppress(BlockingIOError):
                sent_count = os.write(self._device_fd, chunk) if chunk else 0
            self._unsent = chunk[sent_count:]
            if self._unsent:
                return

    def close(self) -> None:
        """Remove the pseudo-terminal, which emulates unplugging the device."""
        if not self.is_plugged:
            return
        self.is_plugged = False
        if self._symlink is not None:
            self._symlink.unlink(missing_ok=True)
        os.close(self._device_fd)
        os.close(self._driver_fd)
