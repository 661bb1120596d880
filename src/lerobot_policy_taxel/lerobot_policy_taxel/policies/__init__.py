"""LeRobot's ACT, Diffusion Policy and SmolVLA, extended with tactile tokens."""
