"""Action trajectories: B-spline fitting, training targets, and plans that can be evaluated at any time."""
