"""Threads that serve a gripper emulator on a pseudo-terminal or on a loopback socket."""

import socketserver
import threading
import time
from dataclasses import dataclass
from pathlib import Path

from taxel_devices.gripper.emulation.emulator import GripperEmulator
from taxel_devices.gripper.transports.modbus import CRC_BYTES, append_crc
from taxel_devices.ports import Pty

_FRAME_GAP_S = 0.002  # RTU frames are delimited by idle time.
_REQUEST_SIZES = (8, 15, 19)  # In bytes: a read, a write, and both in one request.
_MODBUS_POLL_S = 0.1
_URCAP_POLL_S = 0.05
_MAX_LINE_BYTES = 256
_DELAYED_URCAP_REQUESTS = (b"SET", b"GET POS")  # One for the write and one for the read of an exchange.


@dataclass
class SerialLine:
    """The imperfections of the line between a driver and the gripper. They may change while a server runs.

    Attributes:
        has_echo: Whether the adapter returns every byte that the driver sends.
        response_loss_period: Every response whose number is a multiple of this is lost. 0 loses none.
        connection_delay_s: How long after the driver's first byte the line starts to carry requests.
    """

    has_echo: bool = False
    response_loss_period: int = 0
    connection_delay_s: float = 0.0


class ModbusServer:
    """Serves Modbus RTU on the serial port `address`.

    Args:
        emulator: The gripper.
        lock: Protects `emulator`. Hold it while stepping the emulator.
        symlink: See `Pty`.
        line: The default is a perfect line.
    """

    def __init__(
        self,
        emulator: GripperEmulator,
        lock: threading.Lock,
        symlink: Path | None = None,
        line: SerialLine | None = None,
    ) -> None:
        self._emulator = emulator
        self._lock = lock
        self._line = line or SerialLine()
        self._response_count = 0
        self._first_byte_s: float | None = None
        self._pty = Pty(symlink)
        self.address = self._pty.path
        self._stop_event = threading.Event()
        self._thread = threading.Thread(target=self._serve_until_closed, daemon=True)
        self._thread.start()

    def close(self) -> None:
        """Stop the thread and remove the port."""
        self._stop_event.set()
        self._thread.join()
        self._pty.close()

    def _serve_until_closed(self) -> None:
        received = b""
        while not self._stop_event.is_set():
            data = self._pty.read(_FRAME_GAP_S if received else _MODBUS_POLL_S)
            if data and self._line.has_echo:
                self._pty.write(data)
            received = received + data if data and self._poll_connection() else b""
            while request := _find_request(received):
                received = received.removeprefix(request)
                self._handle_request(request)

    def _poll_connection(self) -> bool:
        """Return whether the line carries requests. The first call starts its connection delay."""
        now_s = time.monotonic()
        if self._first_byte_s is None:
            self._first_byte_s = now_s
        return now_s - self._first_byte_s >= self._line.connection_delay_s

    def _handle_request(self, request: bytes) -> None:
        with self._lock:
            response = self._emulator.handle_modbus_frame(request)
        if not response:
            return
        self._response_count += 1
        loss_period = self._line.response_loss_period
        if loss_period and self._response_count % loss_period == 0:
            return
        if delay_s := self._emulator.response_delay_s:
            time.sleep(delay_s)
            self._pty.read()  # The gripper has no queue for the requests that arrive before it has responded.
        self._pty.write(response)


def _find_request(received: bytes) -> bytes:
    """Return the frame with a valid CRC at the start of `received`, or no bytes.

    A pseudo-terminal does not preserve the idle time between frames that wait in its buffer.
    """
    for size in _REQUEST_SIZES:
        frame = received[:size]
        if append_crc(frame[:-CRC_BYTES]) == frame:
            return frame
    return b""


class UrcapServer:
    """Serves the URCap protocol on loopback, at `address`.

    Args:
        emulator: The gripper.
        lock: Protects `emulator`. Hold it while stepping the emulator.
        port: The TCP port, or 0 for any free one.
    """

    def __init__(self, emulator: GripperEmulator, lock: threading.Lock, port: int = 0) -> None:
        class UrcapRequestHandler(socketserver.StreamRequestHandler):
            disable_nagle_algorithm = True

            def handle(self) -> None:
                while line := self.rfile.readline(_MAX_LINE_BYTES):
                    with lock:
                        response = emulator.handle_urcap_line(line)
                    if line.startswith(_DELAYED_URCAP_REQUESTS):
                        time.sleep(emulator.response_delay_s)
                    self.wfile.write(response)

        self._server = _DaemonTcpServer(("127.0.0.1", port), UrcapRequestHandler)
        self.address = f"127.0.0.1:{self._server.server_address[1]}"
        threading.Thread(target=self._server.serve_forever, args=(_URCAP_POLL_S,), daemon=True).start()

    def close(self) -> None:
        """Stop accepting connections, and close the listening socket."""
        self._server.shutdown()
        self._server.server_close()


class _DaemonTcpServer(socketserver.ThreadingTCPServer):
    daemon_threads = True
    allow_reuse_address = True
