import gymnasium
from isaaclab.app import launch_simulation
from taxel_sim.isaac.tasks import AlignmentEnvCfg

cfg = AlignmentEnvCfg(calibration="pads.yaml")
cfg.scene.num_envs = 64
with launch_simulation(cfg):
    env = gymnasium.make("Taxel-Alignment-v0", cfg=cfg)
    observation, _ = env.reset(seed=0)
