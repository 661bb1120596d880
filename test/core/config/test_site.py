"""The scripts and arguments of a site file."""

import pytest

from taxel_core.config.site import ScriptStep, Site, StepName
from taxel_core.errors import FileFormatError
from taxel_core.io.spelling import UnknownKeyError


def load_site(tmp_path, text):
    path = tmp_path / "lab.yaml"
    path.write_text(text)
    return Site(str(path))


def test_site_script_overrides_shipped_script(tmp_path):
    site = load_site(tmp_path, "scripts:\n  alignment: [Open, grip: 8, move: [0, 0, 0.1], goto: start, run]")
    assert site.get_script("alignment") == [
        ScriptStep(StepName.OPEN),
        ScriptStep(StepName.GRIP, (8,)),
        ScriptStep(StepName.MOVE, (0, 0, 0.1)),
        ScriptStep(StepName.GOTO),
        ScriptStep(StepName.RUN),
    ]


def test_task_without_site_script_uses_shipped_script(tmp_path):
    site = load_site(tmp_path, "scripts: {alignment: [run]}")
    assert ScriptStep(StepName.GRIP, (20,)) in site.get_script("insertion")
    assert ScriptStep(StepName.GRIP) in site.get_script("my-task")


@pytest.mark.parametrize(
    ("text", "expected_key", "expected_suggestion"),
    [
        ("scripts: {aligment: [tare]}", "scripts.aligment", "scripts.alignment"),
        ("scripts: {Alignment: [tare]}", "scripts.Alignment", "scripts.alignment"),
        ("scripts: {grasp_force: [tare]}", "scripts.grasp_force", "scripts.grasp-force"),
        ("scripts: {others: [tare]}", "scripts.others", "scripts.other"),
        ("script: {alignment: [tare]}", "script", "scripts"),
        ("scripts:\ninsertion: [tare]", "insertion", "scripts.insertion"),
    ],
)
def test_misspelt_or_misplaced_script_is_rejected_on_load(tmp_path, text, expected_key, expected_suggestion):
    with pytest.raises(UnknownKeyError) as raised:
        load_site(tmp_path, text)
    assert (raised.value.key, raised.value.suggestion) == (expected_key, expected_suggestion)


@pytest.mark.parametrize(("name", "task"), [("align", "alignment"), ("grasp", "grasp-force"), ("my_task", "my-task")])
def test_shipped_script_does_not_replace_script_with_similar_name(tmp_path, name, task):
    site = load_site(tmp_path, f"scripts: {{{name}: [tare]}}")
    with pytest.raises(UnknownKeyError) as raised:
        site.get_script(task)
    assert raised.value.suggestion == f"scripts.{task}"


@pytest.mark.parametrize("task", ["wipe", "insertion2", "peg-insertion", "1.10", "on"])
def test_script_for_own_task_is_accepted(tmp_path, task):
    site = load_site(tmp_path, f"scripts: {{{task}: [grip: 010]}}")
    assert site.get_script(task) == [ScriptStep(StepName.GRIP, (10,))]
    assert site.get_script("insertion") == Site().get_script("insertion")


def test_own_task_may_resemble_shipped_task_that_has_site_script(tmp_path):
    site = load_site(tmp_path, "scripts: {realignment: [tare], alignment: [run]}")
    assert site.get_script("realignment") == [ScriptStep(StepName.TARE)]


def test_arguments_stay_as_typed(tmp_path):
    site = load_site(tmp_path, "gripper_turn_deg: 045\nrecord: 1.10\ncameras: [a=/b, c=/d]\nrobot_ip:")
    assert site.arguments == {"gripper_turn_deg": "045", "record": f"{tmp_path}/1.10", "cameras": "[a=/b, c=/d]"}


@pytest.mark.parametrize("text", ["arm: {robot_ip: 192.0.2.7}", "scripts: {grip_limit_n: 20}"])
def test_nested_argument_is_rejected(tmp_path, text):
    with pytest.raises(FileFormatError):
        load_site(tmp_path, text)
