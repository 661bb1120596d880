"""Recording and running policies on LeRobot's arms with FlexiTac pads, without ROS."""
