"""The TSF-85 reader against an emulated hub on a pseudo-terminal."""

from types import SimpleNamespace

import pytest
from serial.tools import list_ports

from support.tsf85_bytes import make_counts
from taxel_core.calibration import Orientation
from taxel_core.faults import Fault, FaultCode
from taxel_devices.ports import LinkError, Pty
from taxel_devices.tactile.tsf85.emulator import Tsf85Emulator
from taxel_devices.tactile.tsf85.reader import Tsf85Reader, find_hub_port

pytestmark = pytest.mark.wall_clock

STEP_MS = 10
FTDI_ADAPTER = SimpleNamespace(device="/dev/ttyUSB0", vid=0x0403, pid=0x6001)
FIRST_HUB = SimpleNamespace(device="/dev/ttyACM3", vid=0x04B4, pid=0xF232)
SECOND_HUB = SimpleNamespace(device="/dev/ttyACM0", vid=0x16D0, pid=0x14CC)


class HubHarness:
    """A reader and an emulated hub, on a clock that the test advances. The hub is initially unplugged."""

    def __init__(self, port_path, firmware="2.2.0"):
        self.time_ms = 1000
        self.port_path = port_path
        self.firmware = firmware
        self.received_commands = []
        self.reader = Tsf85Reader(str(port_path), Orientation(), lambda: self.time_ms * 10**6)
        self.pty = None

    def plug_in(self):
        self.pty = Pty(self.port_path)
        self.emulator = Tsf85Emulator(lambda: make_counts(self.time_ms), self.firmware)

    def disconnect_hub(self):
        self.pty.close()
        self.pty = None

    def run(self, duration_ms):
        frames = []
        for _ in range(duration_ms // STEP_MS):
            self.time_ms += STEP_MS
            if self.pty:
                self._step_emulator()
            expects_data = self.pty and self.emulator.is_streaming and self.reader.connection_count
            frames += self.reader.read(0.5 if expects_data else 0.001)
        return frames

    def _step_emulator(self):
        command = self.pty.read()
        if command:
            self.received_commands.append(command.hex())
        response = self.emulator.handle_command(command)
        [data] = self.emulator.run_until(self.time_ms)
        self.pty.write(response + data)


def test_reader_waits_for_hub_starts_stream_and_reconnects_after_replug(tmp_path):
    harness = HubHarness(tmp_path / "hub")
    reader = harness.reader
    assert harness.run(100) == []
    assert reader.find_fault().code == FaultCode.LINK_FAILURE

    harness.plug_in()
    assert len(harness.run(1500)) > 400
    assert reader.find_fault() is None
    assert reader.firmware == "2.2.0"
    assert harness.received_commands == ["9a00580101", "9a00e300", "9a00e400"]

    harness.disconnect_hub()
    harness.run(20)
    assert reader.find_fault().code == FaultCode.LINK_FAILURE

    harness.plug_in()
    assert len(harness.run(1500)) > 400
    assert reader.find_fault() is None
    assert reader.connection_count == 2


def test_missing_port_message_names_the_cause(tmp_path):
    harness = HubHarness(tmp_path / "hub")
    harness.run(STEP_MS)
    assert f"{harness.port_path} does not exist" in harness.reader.find_fault().message


def test_stream_timeout_message_and_restart_with_legacy_firmware(tmp_path):
    harness = HubHarness(tmp_path / "hub", "1.0.6")
    harness.plug_in()
    assert len(harness.run(500)) > 200
    harness.emulator.stop_stream()
    harness.run(200)
    assert harness.reader.find_fault() == Fault(FaultCode.LINK_FAILURE, f"{harness.port_path} sends no data")
    assert len(harness.run(1000)) > 200


@pytest.mark.parametrize("firmware", ["1.1.3", "1.0.6"])
def test_hub_with_arbitrary_check_bytes_streams_and_reports_its_version(tmp_path, firmware):
    harness = HubHarness(tmp_path / "hub", firmware)
    harness.plug_in()
    assert len(harness.run(300)) > 100
    assert harness.reader.firmware == firmware
    assert harness.reader.parser.skipped_bytes == 0
    [data] = harness.emulator.run_until(harness.time_ms + STEP_MS)
    assert data[1] != 0


def test_hub_is_found_by_usb_id(monkeypatch):
    monkeypatch.setattr(list_ports, "comports", lambda: [FTDI_ADAPTER, FIRST_HUB])
    assert find_hub_port() == "/dev/ttyACM3"


def test_missing_hub_error_lists_usb_ids(monkeypatch):
    monkeypatch.setattr(list_ports, "comports", lambda: [FTDI_ADAPTER])
    with pytest.raises(LinkError, match="16d0:14cc"):
        find_hub_port()


def test_two_hubs_error_lists_both_ports(monkeypatch):
    monkeypatch.setattr(list_ports, "comports", lambda: [FTDI_ADAPTER, FIRST_HUB, SECOND_HUB])
    with pytest.raises(LinkError, match=r"/dev/ttyACM0 .* /dev/ttyACM3"):
        find_hub_port()
