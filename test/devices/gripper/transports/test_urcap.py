"""The URCap link against a mock socket with fragmented and invalid responses."""

from contextlib import suppress
from unittest import mock

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from taxel_devices.gripper.registers import CommandRegisters, HardwareFault, StatusRegisters
from taxel_devices.gripper.transports.urcap import UrcapLink
from taxel_devices.ports import LinkError

HOLDING_VALUES = {
    b"ACT": b"1",
    b"GTO": b"1",
    b"STA": b"3",
    b"OBJ": b"2",
    b"FLT": b"00",
    b"PRE": b"255",
    b"POS": b"189",
}
HOLDING_STATUS = StatusRegisters(
    activated=True, go=True, activation_state=3, object_status=2, fault=0, target_ticks=255, position_ticks=189
)


class MockUrcapSocket:
    """Responds like a gripper that holds an object, in chunks of `chunk_size` bytes.

    `overrides` maps the prefix of a request to a response that replaces the default.
    """

    def __init__(self, overrides, chunk_size=1024):
        self.requests = []
        self.setsockopt = mock.Mock()
        self.close = mock.Mock()
        self._overrides = overrides
        self._chunk_size = chunk_size
        self._unread = b""

    def sendall(self, request):
        self.requests.append(request)
        self._unread += self._get_response(request)

    def recv(self, size):
        chunk = self._unread[: self._chunk_size]
        self._unread = self._unread[self._chunk_size :]
        return chunk

    def _get_response(self, request):
        for prefix, response in self._overrides.items():
            if request.startswith(prefix):
                return response
        verb, name, *_ = request.split()
        return b"ack" if verb == b"SET" else b"%s %s\n" % (name, HOLDING_VALUES[name])


def exchange_registers(mock_socket, command=None):
    """Return the status that a link reads from `mock_socket`, or None if it rejects a response."""
    with mock.patch("socket.create_connection", return_value=mock_socket), suppress(LinkError):
        return UrcapLink("robot", 0.0).exchange(command)
    return None


@pytest.mark.parametrize("ack", [b"ack", b"ack\n", b"ack\r\n"])
@pytest.mark.parametrize("chunk_size", [1, 3, 1024])
def test_any_chunk_size_and_line_ending_is_accepted(ack, chunk_size):
    mock_socket = MockUrcapSocket({b"SET": ack}, chunk_size)
    assert exchange_registers(mock_socket, CommandRegisters(go=True, target_ticks=255)) == HOLDING_STATUS


@given(
    name=st.sampled_from(list(HOLDING_VALUES)),
    value=st.binary(max_size=80) | st.from_regex(rb"-?[0-9]{0,4}[ .?]?\r?\n?", fullmatch=True),
    chunk_size=st.integers(1, 12),
)
@example(b"POS", b"999\n", 12)
@example(b"STA", b"?\n", 12)  # The URCap's response if no gripper is connected.
def test_accepted_status_is_within_register_ranges(name, value, chunk_size):
    status = exchange_registers(MockUrcapSocket({b"GET " + name: name + b" " + value}, chunk_size))
    assert status is None or StatusRegisters.from_bytes(status.to_bytes()) == status


def test_fault_bits_of_optional_controller_are_masked():
    status = exchange_registers(MockUrcapSocket({b"GET FLT": b"FLT %d\n" % 0x4E}))
    assert status.fault == HardwareFault.OVERCURRENT == 0x0E


def test_reset_clears_emergency_release():
    mock_socket = MockUrcapSocket({})
    exchange_registers(mock_socket, CommandRegisters(activate=False))
    [reset_request] = [request for request in mock_socket.requests if request.startswith(b"SET")]
    assert b"ACT 0 ATR 0" in reset_request


def test_move_does_not_write_activation_bit():
    mock_socket = MockUrcapSocket({})
    exchange_registers(mock_socket, CommandRegisters(go=True, target_ticks=9))
    [move_request] = [request for request in mock_socket.requests if request.startswith(b"SET")]
    assert b"ACT" not in move_request
