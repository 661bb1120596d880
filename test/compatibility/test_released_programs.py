"""The programs and commands in the manual of release 0.2.0 still run."""

import json
import runpy
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from support.commands import assert_command_parses
from taxel_ros.sim.session import start_simulation
from taxel_tools.cli import main

RELEASE = Path(__file__).parent / "v0.2.0"
PROGRAMS = RELEASE / "programs"


def run_client_program(session, name):
    """Run a program in another process while lockstep time advances, and return its output."""
    with subprocess.Popen([sys.executable, PROGRAMS / name], stdout=subprocess.PIPE, text=True) as process:
        session.client.wait_for(lambda: process.poll() is not None, 300, f"{name} did not finish")
        assert process.returncode == 0
        return process.stdout.read()


def test_commands_parse():
    for line in (RELEASE / "commands.txt").read_text().splitlines():
        assert_command_parses(line)


def test_python_api_program(tmp_path, monkeypatch, session_table):
    shutil.copy(session_table, tmp_path / "contacts.csv")
    monkeypatch.chdir(tmp_path)
    names = runpy.run_path(PROGRAMS / "python_api.py")
    assert names["place_mm"][0] == pytest.approx([2.0, -6.0], abs=0.15)
    assert names["force_n"][0] == pytest.approx(10, rel=0.2)
    assert names["score"].episodes == 2


def test_plain_torch_program(monkeypatch):
    monkeypatch.chdir(Path(__file__).parents[2])
    assert runpy.run_path(PROGRAMS / "training.py")["action"].shape == (1, 1)


def test_own_task_trains_exports_and_evaluates(tmp_path):
    task_path = PROGRAMS / "own_task.py"
    stages = "--pretrain-iterations 1 --distil-iterations 1 --envs 4 --steps 2 --validation-episodes 1"
    bundle_path = tmp_path / "policy.pt"
    assert main(f"train {task_path} -o {tmp_path}/run {stages} --threads 1 --device cpu".split()) == 0
    assert main(f"export {tmp_path}/run --task {task_path} -o {bundle_path} --threads 1".split()) == 0
    options = f"--masks G --episodes 1 --threads 1 --json {tmp_path}/scores.json"
    assert main(f"eval {task_path} --model {bundle_path} {options}".split()) == 0
    assert json.loads((tmp_path / "scores.json").read_text())["masks"]["G"].keys() == {"tilt_deg", "gap_mm", "success"}


def test_gymnasium_program():
    assert runpy.run_path(PROGRAMS / "simulation.py")["info"]["state"] == "succeeded"


def test_gripper_client_program():
    with start_simulation(arm="none") as session:
        session.reset_episode(2, stiffness_n_per_mm=2.0)
        run_client_program(session, "graph.py")
        assert session.get_true_force()[1][-1] == pytest.approx(6.0, abs=1.0)


def test_skill_client_program():
    with start_simulation(task="alignment") as session:
        assert run_client_program(session, "arm.py") == "succeeded\n"
