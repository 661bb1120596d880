"""The policy networks."""
