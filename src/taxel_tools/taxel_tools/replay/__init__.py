"""Offline replay of a recorded policy run."""
