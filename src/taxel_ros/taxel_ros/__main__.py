"""`taxel-node NAME [ROS arguments]` runs one of the executables in `nodes/`."""

import importlib
import sys

EXECUTABLES = (
    "tactile",
    "tactile_driver",
    "tactile_robotiq",
    "response",
    "gripper",
    "arm",
    "arm_emulator",
    "policy",
    "imitation",
    "skill",
    "sim_bridge",
)


def main() -> None:
    """Run the executable that the first command-line argument names."""
    if len(sys.argv) < 2 or sys.argv[1] not in EXECUTABLES:
        sys.exit(f"usage: taxel-node {{{','.join(EXECUTABLES)}}} [--ros-args ...]")
    executable = sys.argv.pop(1)
    importlib.import_module(f"taxel_ros.nodes.{executable}").main()


if __name__ == "__main__":
    main()
