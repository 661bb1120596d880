import json

import torch

files = {"taxel.json": ""}
policy = torch.jit.load("models/grasp-force.pt", _extra_files=files)
state = torch.zeros(2, 1, json.loads(files["taxel.json"])["state_size"])
geometry, grid, proprioception = torch.zeros(1, 56, 13), torch.zeros(1, 2, 7, 4), torch.zeros(1, 5)
action, state = policy(geometry, grid, grid, proprioception, torch.ones(1, 3), state)  # G, F, C, ..., mask, memory.
