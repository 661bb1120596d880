"""Adapters between ROS interfaces of other drivers and the device logic in `taxel_devices`."""
