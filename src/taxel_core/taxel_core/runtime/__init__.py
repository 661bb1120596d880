"""The logic of the `policy` node, without ROS: robot state, supervision and execution of policy runs."""
