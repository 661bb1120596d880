"""Time and memory of whole commands, on a usual input and on ten times that input.

    python bench/commands.py

`taxel mask` is compared with the same request from `GraphClient` and from a minimal rclpy script.
"""

import sys
import tempfile
import time
from pathlib import Path

from measurement import TAXEL_COMMAND, measure_command

from taxel_ros.sim.session import start_simulation

RCLPY_SCRIPT = """
import rclpy
from rclpy.parameter import Parameter
from rclpy.parameter_client import AsyncParameterClient

rclpy.init()
node = rclpy.create_node("minimal")
client = AsyncParameterClient(node, "policy")
client.wait_for_services()
rclpy.spin_until_future_complete(node, client.set_parameters([Parameter("mask", value="GF")]))
"""


def write_contact_table(path: Path, row_count: int) -> None:
    header = "pad,shape,u_mm,v_mm,angle_deg,width_mm,length_mm,force_n"
    rows = (f"left,disk,{row % 17 - 8},{row % 29 - 14},0,{2 + row % 7},0,{1 + row % 19}" for row in range(row_count))
    path.write_text("\n".join([header, *rows]))


def measure_offline_commands(directory: Path) -> None:
    measure_command("--help", *TAXEL_COMMAND, "--help")
    measure_command("indenter", *TAXEL_COMMAND, "indenter", "-o", directory / "indenter")
    measure_command("peg", *TAXEL_COMMAND, "peg", "-o", directory / "peg")
    for row_count in (1000, 10_000):
        table_path = directory / f"{row_count}.csv"
        write_contact_table(table_path, row_count)
        measure_command(f"predict, {row_count} contacts", *TAXEL_COMMAND, "predict", table_path)
    for task in ("grasp-force", "alignment", "insertion"):
        for episode_count in (8, 80):
            argv = ("eval", task, "--masks", "GFC", "--threads", 1, "--episodes", episode_count)
            measure_command(f"eval {task}, {episode_count} episodes", *TAXEL_COMMAND, *argv)


def measure_replay(directory: Path) -> None:
    for duration_s in (5, 50):
        bag_path = directory / f"bag{duration_s}"
        with start_simulation(arm="none", record=bag_path) as session:
            session.reset_episode(2, stiffness_n_per_mm=2.0)
            session.start_policy(12.0, "F")
            session.client.sleep(duration_s)
        report_path = bag_path.with_suffix(".html")
        measure_command(f"replay, {duration_s} s", *TAXEL_COMMAND, "replay", bag_path, "-o", report_path)


def measure_graph_commands() -> None:
    with start_simulation(lockstep=False, arm="none") as session:
        measure_command("mask", *TAXEL_COMMAND, "mask", "GF")
        measure_command("mask, from an rclpy script", sys.executable, "-c", RCLPY_SCRIPT)
        masks = ("G", "F") * 10
        start_s = time.monotonic()
        for mask in masks:
            session.client.set("policy", mask=mask)
        print(f"{'mask, from GraphClient':40}{(time.monotonic() - start_s) / len(masks):7.3f} s")
        for _ in range(5):  # The discovery time varies.
            measure_command("stop", *TAXEL_COMMAND, "stop")


def main() -> None:
    with tempfile.TemporaryDirectory() as directory:
        measure_offline_commands(Path(directory))
        measure_replay(Path(directory))
    measure_graph_commands()


if __name__ == "__main__":
    main()
