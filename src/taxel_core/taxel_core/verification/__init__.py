"""The verification of a hand task's outcome from the robot's own sensors, whatever the policy's mask."""
