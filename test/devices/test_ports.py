"""Opening serial ports."""

import fcntl
import os
import termios
from contextlib import closing

import pytest

from support.tsf85_bytes import encode_sample
from taxel_core.errors import DeviceError
from taxel_core.faults import FaultCode
from taxel_devices.ports import LinkError, Pty, open_serial

pytestmark = pytest.mark.wall_clock


def enable_canonical_mode(path):
    terminal = os.open(path, os.O_RDWR | os.O_NOCTTY)
    attributes = termios.tcgetattr(terminal)
    attributes[0] |= termios.ICRNL | termios.IXON  # Input flags.
    attributes[3] |= termios.ICANON  # Local flags.
    termios.tcsetattr(terminal, termios.TCSANOW, attributes)
    os.close(terminal)


def test_port_left_in_canonical_mode_passes_every_byte():
    with closing(Pty()) as pty:
        enable_canonical_mode(pty.path)
        with open_serial(pty.path, 2.0) as port:
            stream = b"".join(map(encode_sample, range(10)))
            pty.write(stream)
            assert port.read(len(stream)) == stream


def test_adapter_is_put_in_low_latency_mode(monkeypatch):
    """The ioctls and `serial_struct.flags` are those of Linux's `serial.h`, which ftdi_sio implements."""
    flags_index = 4
    skip_test_flag = 1 << 6
    low_latency_flag = 1 << 13
    written_flags = []

    def handle_ioctl(descriptor, request, fields):
        if request == termios.TIOCGSERIAL:
            fields[flags_index] = skip_test_flag
        elif request == termios.TIOCSSERIAL:
            written_flags.append(fields[flags_index])

    monkeypatch.setattr(fcntl, "ioctl", handle_ioctl)
    with closing(Pty()) as pty, open_serial(pty.path, 0):
        assert written_flags == [skip_test_flag | low_latency_flag]


def test_missing_port_raises_device_error_with_link_failure_code(tmp_path):
    with pytest.raises(DeviceError) as error:
        open_serial(str(tmp_path / "missing"), 0)
    assert error.value.code == FaultCode.LINK_FAILURE


def test_busy_port_message_names_the_cause():
    with closing(Pty()) as pty, open_serial(pty.path, 0), pytest.raises(LinkError, match="in use by another program"):
        open_serial(pty.path, 0)
