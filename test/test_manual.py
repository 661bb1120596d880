"""Consistency of the manual with the code."""

import re
from dataclasses import fields
from pathlib import Path

import msgspec
import pytest

import reference_pages
from support.commands import assert_command_parses
from taxel_core import status
from taxel_core.calibration import Calibration
from taxel_core.config.dynamics import Dynamics
from taxel_core.config.resources import get_emulated_calibration_path
from taxel_core.faults import FaultCode
from taxel_ros.node import settings
from taxel_ros.transport import topics
from taxel_tools.calibrating import contact_table
from taxel_tools.cli import COMMANDS, main
from taxel_tools.trials.ledger import TrialResult

ROOT = Path(__file__).parents[1]
PAGES = sorted([*ROOT.glob("*.md"), *(ROOT / "docs").rglob("*.md")])
CODE_BLOCK = re.compile(r"```.*?```", re.DOTALL)
for_each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))


def read_prose(page):
    return CODE_BLOCK.sub("", page.read_text())


def find_code_spans(*page_names):
    return set(re.findall(r"`([^`\n]+)`", "".join(read_prose(ROOT / "docs" / name) for name in page_names)))


def find_anchors(page):
    titles = re.findall(r"^#+ (.*)", read_prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in titles}


def get_stored_keys(record_class):
    return {field.encode_name for field in msgspec.structs.fields(record_class)}


@for_each_page
def test_links_and_anchors_resolve(page):
    for link in re.findall(r"\]\((?!https?:)([^)]+)\)", read_prose(page)):
        relative_path, _, anchor = link.partition("#")
        target = page.parent / relative_path if relative_path else page
        assert target.exists(), link
        assert not anchor or anchor in find_anchors(target), link


@pytest.mark.parametrize("page", reference_pages.RENDERERS, ids=lambda page: page.name)
def test_generated_page_is_up_to_date(page):
    assert page.read_text() == reference_pages.RENDERERS[page](), "run `make format`"


def test_every_topic_is_documented():
    own_topics = [topic for name, topic in vars(topics).items() if name.isupper() and not name.startswith("UR_")]
    expected = {topic.format(pad="<pad>", name="<name>") for topic in own_topics if "/" in topic}
    assert expected - find_code_spans("reference/graph.md", "reference/formats.md", "how-to/simulation.md") == set()


def test_every_status_key_and_live_parameter_is_documented():
    classes = [value for value in vars(status).values() if isinstance(value, type)]
    expected = {key for record in classes if issubclass(record, status.JsonRecord) for key in get_stored_keys(record)}
    nodes = (settings.PolicySettings, settings.GripperSettings, settings.ArmSettings, settings.BridgeSettings)
    expected |= {field.name for node in nodes for field in fields(node) if field.metadata["live"]}
    assert expected - find_code_spans("reference/graph.md") == set()


def test_every_file_key_is_documented():
    expected = set(Calibration.load(get_emulated_calibration_path()).to_dict())
    expected |= {field.name for field in fields(Dynamics)}
    expected |= get_stored_keys(TrialResult)
    expected |= set(contact_table.COLUMNS)
    assert expected - find_code_spans("reference/formats.md") == set()


def test_every_fault_code_has_a_troubleshooting_entry():
    assert set(FaultCode) - find_code_spans("how-to/troubleshooting.md") == set()


@for_each_page
def test_documented_commands_parse(page):
    code = "".join(CODE_BLOCK.findall(page.read_text())).replace("\\\n", "")
    for line in re.findall(r"^ *(?:\S+/)?taxel ([^#&\[\n]+)", code, re.MULTILINE):
        assert_command_parses(line)


@pytest.mark.parametrize("command", COMMANDS)
def test_command_prints_help(command, capsys):
    with pytest.raises(SystemExit, match="0"):
        main([command, "--help"])
    assert capsys.readouterr().out.startswith(f"usage: taxel {command}")
