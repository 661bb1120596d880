"""The exit status and output of `taxel check`."""

import os
from contextlib import closing

import pytest

from support.graph import start_emulator
from taxel_devices.ports import open_serial
from taxel_tools.cli import main


@pytest.fixture(scope="module")
def hub_port():
    """The port of a real-time TSF-85 emulator."""
    with start_emulator() as suggested_argv:
        yield suggested_argv[2].removeprefix("port:=")


@pytest.mark.wall_clock
def test_healthy_hub_passes_and_reports_firmware(hub_port, capsys):
    assert main(["check", "--port", hub_port, "--seconds", "1.5"]) == 0
    assert "firmware         2.2.0" in capsys.readouterr().out


@pytest.mark.wall_clock
def test_error_message_reports_busy_port(hub_port, capsys):
    with closing(open_serial(hub_port, 0)):
        assert main(["check", "--port", hub_port]) == 1
    assert "in use by another" in capsys.readouterr().err


def test_error_message_reports_that_touch_requires_terminal(capsys, tmp_path):
    assert main(["check", "--port", os.devnull, "--touch", str(tmp_path / "pads.yaml")]) == 1
    assert "requires a terminal" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("options", "message_part"),
    [
        ("--sensor flexitac", "require --port"),
        ("--port a,b", "requires --sensor flexitac"),
        ("--sensor flexitac --port a", "a does not exist"),
    ],
)
def test_error_message_identifies_invalid_port(options, message_part, capsys, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    assert main(["check", *options.split()]) == 1
    assert message_part in capsys.readouterr().err
