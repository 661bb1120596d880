"""Draw one run of the shipped insertion policy from the true poses.

python bench/insertion_picture.py FILE [EPISODE]
"""

import sys
from functools import partial
from itertools import product

import numpy as np
import torch
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from scipy.spatial import ConvexHull

from taxel_core import poses
from taxel_core.config.resources import get_shipped_model_path
from taxel_core.policy.bundle import Bundle
from taxel_learn.evaluation import create_policy_controller_factory
from taxel_sim.engines.mujoco_engine import MujocoEngine
from taxel_sim.hand.env import HandEnv
from taxel_sim.hand.task import HandState
from taxel_sim.scene import Box
from taxel_sim.tactile.observations import PadModel, TactileRandomization
from taxel_sim.tasks.insertion import Insertion
from taxel_sim.tasks.insertion.teacher import InsertionProgress

TASK = Insertion()
PEG = TASK.parts().held
PAD = Box("pad", (0.0, 0.025, 0.04))
SECTION = [box for box in TASK.parts().fixture if not box.name.endswith("_x")]


def run_episode(number: int) -> tuple[list[HandState], list[np.ndarray]]:
    """Return each step's true state and left pad response."""
    bundle = Bundle(get_shipped_model_path("insertion"))
    engine = partial(MujocoEngine, threads=1)
    rng = np.random.default_rng(0)
    env = HandEnv(TASK, 1, engine, rng, TactileRandomization(), PadModel())
    env.reset(np.arange(1), [TASK.numbered_start(0, number)])
    policy = create_policy_controller_factory(bundle.step, bundle.info.state_size, "GFC")(env)
    states = []
    responses = []
    while not env.interface.is_finished()[0] and env.elapsed_s[0] < TASK.scales.episode_s:
        observation = env.observe()
        states.append(env.get_state())
        responses.append(observation["force"][0, 0].numpy())
        env.step(policy(observation))
    return states, responses


def draw_box(axes: Axes, box: Box, body: np.ndarray, projection_axes: tuple[int, int], **style: object) -> None:
    pose = body @ poses.from_quaternion(box.position_m, np.array(box.quaternion, float))
    corners_m = np.array(list(product((-0.5, 0.5), repeat=3))) * box.size_m @ pose[:3, :3].T + pose[:3, 3]
    outline_mm = 1000 * corners_m[:, projection_axes]
    axes.fill(*outline_mm[ConvexHull(outline_mm).vertices].T, **style)


def draw_section(axes: Axes, title: str, state: HandState, response: np.ndarray) -> None:
    """Draw one step, viewed along the fixture's tilt axis."""
    fixture = state.fixture[0]
    view = poses.from_vector([0, 0, 0, np.arcsin(fixture[2, 1]), 0, 0]) @ poses.inverse(fixture)
    for box in SECTION:
        draw_box(axes, box, view @ fixture, (1, 2), color="C3" if box.name.startswith("ledge") else "0.75", lw=0)
    draw_box(axes, PEG, view @ state.held[0], (1, 2), facecolor="C0", alpha=0.6)
    draw_box(axes, PAD, view @ state.hand[0], (1, 2), facecolor="none", edgecolor="k")
    axes.set(xlim=(-65, 85), ylim=(62, -115), aspect=1, title=f"{state.elapsed_s[0]:.1f} s: {title}")
    axes.axis("off")
    inset = axes.inset_axes((0.8, 0.72, 0.2, 0.26), xticks=[], yticks=[])
    inset.imshow(response, origin="lower", vmin=0, vmax=0.25, cmap="magma")


def main() -> None:
    torch.set_num_threads(1)
    states, responses = run_episode(int(sys.argv[2]) if sys.argv[2:] else 3)
    progress = [InsertionProgress.from_state(TASK, state) for state in states]
    force_n = np.array([np.linalg.norm(state.wrench[0, :3]) for state in states])
    key_steps = {
        "start": 0,
        "contact": int(np.argmax(force_n > 3)),
        "drop": next(step for step, current in enumerate(progress) if current.corner_in_mouth),
        "enter": next(step for step, current in enumerate(progress) if current.tip_in_bore),
        "seated": -1,
    }

    figure = Figure(figsize=(11, 6.2), layout="constrained")
    upper, lower = figure.subfigures(2, height_ratios=(1.15, 1))
    for axes, (title, step) in zip(upper.subplots(1, len(key_steps)), key_steps.items(), strict=True):
        draw_section(axes, title, states[step], responses[step])

    top_axes, time_axes = lower.subplots(1, 2, width_ratios=(1, 2.6))
    tips = np.array([(poses.inverse(state.fixture) @ TASK.compute_tip_pose(state.held))[0] for state in states])
    draw_box(top_axes, Box("bore", (TASK.bore_mm / 1000,) * 3), np.eye(4), (1, 0), color="0.75")
    corner_mm = 1000 * TASK.compute_tip_corners_m(tips)[:, 0, 1::-1]
    top_axes.plot(*corner_mm.T)
    for title in ("start", "contact", "drop", "enter"):
        top_axes.annotate(title, corner_mm[key_steps[title]], (3, 3), textcoords="offset points")
    top_axes.plot(*corner_mm[list(key_steps.values())].T, "k.")
    top_axes.set(aspect=1, xlabel="y (mm)", ylabel="x (mm)", title="The lowest corner, over the bore")
    top_axes.margins(0.15)

    time_s = [state.elapsed_s[0] for state in states]
    angles_deg = np.degrees(poses.to_vector(tips)[:, 3:])
    time_axes.plot(time_s, 1000 * tips[:, 2, 3], label="depth of the tip (mm)")
    time_axes.plot(time_s, np.hypot(*angles_deg[:, :2].T), label="lean from the bore's axis (°)")
    time_axes.plot(time_s, angles_deg[:, 2], label="yaw from the bore (°)")
    time_axes.plot(time_s, [state.peak_fixture_force_n[0] for state in states], label="peak force (N)")
    time_axes.set(xlabel="time (s)", ylim=(-15, 45))
    time_axes.grid()
    time_axes.legend(loc="upper left", ncols=2)
    figure.savefig(sys.argv[1], dpi=90)


if __name__ == "__main__":
    main()
