"""The task `grasp-force`: hold an elastic object of unknown shape and stiffness at a target force."""
