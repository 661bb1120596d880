"""The entry point of the subprocess in which a `RemoteEngine` runs Isaac Lab."""

from taxel_sim.isaac.launch import launch_isaac_lab
from taxel_sim.scene import Engine, Scene


def start_engine(scene: Scene, env_count: int) -> Engine:
    """Launch Isaac Lab in this process, and create an engine with `env_count` copies of `scene`."""
    launch_isaac_lab()
    from taxel_sim.isaac.engine import IsaacEngine  # It imports USD, which must not happen before the launch.

    return IsaacEngine(scene, env_count)
