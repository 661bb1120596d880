from taxel_core.calibration import ResponseParams
from taxel_core.contacts import Contact
from taxel_core.indenters import locate, predict

params = ResponseParams(sigma_mm=(1.5, 1.25), eta=0.7, gamma=0.5)  # The paper's, and the default.
poke = Contact("left", "disk", u_mm=2.0, v_mm=-6.0, width_mm=4.0)
r = predict([poke], [10.0], params)  # Shape (1, 28).
place_mm = locate([poke], r, params)  # Back from r to (u, v), in steps of 0.15 mm.

import torch

from taxel_core.layout import TSF85
from taxel_core.patches import shape_patch
from taxel_core.response_model import ResponseModel

model = ResponseModel(TSF85, params)  # Or .to("cuda"), or torch.compile(model).
centre_mm, angle_rad, size_mm = 3 * torch.randn(256, 2), torch.rand(256), torch.tensor([4.0, 30.0])
patches = shape_patch(TSF85, "rectangle", centre_mm, angle_rad, size_mm)
responses = model(patches, torch.full((256,), 10.0))  # Shape (256, 28).

from taxel_core.calibration import Calibration
from taxel_tools.calibrating.session import read_session

session = read_session("contacts.csv")  # Or a bag.
result = session.calibrate()  # With fixed=ResponseParams(), β alone.
for press in result.rejected:
    print(press.row, press.problem)
result.calibration.save("pads.yaml")
calibration = Calibration.load("pads.yaml")  # .params, .beta of shape (2, 28), .noise_counts, .rest_counts

import numpy as np

from taxel_core.force import ForceEstimator
from taxel_core.gripper_geometry import pad_poses
from taxel_core.representations import contact_change, fill_geometry, untouched_geometry

counts = calibration.beta * np.vstack([r, np.zeros(28)])  # Shape (2, 28): the poke, on the left pad.
earlier_counts = 0.9 * counts  # One policy period, 0.1 s, before.

response = counts.clip(0) / calibration.beta
poses = pad_poses(np.array(120))  # The pads' centres and axes, with the gripper at 120 ticks.
G = fill_geometry(untouched_geometry(TSF85, poses), response.ravel())  # Shape (56, 13).
F = response.reshape(2, 7, 4)
C = contact_change(counts, earlier_counts, calibration.noise_counts).reshape(2, 7, 4)
force_n = ForceEstimator(TSF85, calibration.params).force_n(response)  # Of each pad, without knowing the patch.

from taxel_learn.scoring import Scoring
from taxel_sim.tasks import load_task

task = load_task("alignment")  # Or a task file's path. Parameters go in a second argument, as text by name.
start = task.numbered_start(seed=0, number=3)  # The fourth episode of `taxel eval`.
score = Scoring("alignment", episodes=2, threads=1).scores("GC")["position_mm"]  # .mean, .interval, .episodes
