"""ROS 2 nodes, profiles and the graph client. This is the only package that imports rclpy."""
