"""Profiles and the processes that they start. This package does not import rclpy."""
