"""Simulated tactile pads: their response, their randomization, and the observations G, F and C."""
