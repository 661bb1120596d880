"""Start the graph that config/hil.yaml describes."""

from launch import LaunchDescription
from taxel_ros.launching import describe


def generate_launch_description() -> LaunchDescription:
    return describe("hil")
