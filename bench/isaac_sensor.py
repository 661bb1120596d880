"""The tactile sensor's cost in a large Isaac Lab scene.

.venv-isaac/bin/python bench/isaac_sensor.py [ENVIRONMENTS]
"""

import sys
import time

from taxel_core.calibration import ResponseParams
from taxel_sim.isaac.launch import get_device, launch_isaac_lab


def main() -> None:
    env_count = int(sys.argv[1]) if sys.argv[1:] else 2048
    physics_cfg = launch_isaac_lab()
    from taxel_sim.isaac.press_scene import PressScene  # It imports USD, which requires a launched Isaac Lab.

    press_scene = PressScene(physics_cfg, env_count)
    press_scene.run(0.15)
    press_scene.scene.update(0.0)
    start_s = time.process_time()
    response = press_scene.scene["touch"].data.response.cpu()
    duration_s = time.process_time() - start_s
    expected = press_scene.compute_expected_response(ResponseParams())
    errors = (response.view_as(expected) - expected).abs().amax(dim=-1) / expected.amax(dim=-1)
    print(f"{env_count} environments on {get_device()}: {duration_s:.2f} CPU s per reading, error {errors.max():.1%}")


if __name__ == "__main__":
    main()
