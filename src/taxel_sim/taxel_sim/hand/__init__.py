"""Hand tasks, in which the gripper holds a part and the policy moves the hand."""
