"""Simulated tasks, the physics engines that run them, and the simulated tactile pads."""
