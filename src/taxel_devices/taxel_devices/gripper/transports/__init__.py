"""Implementations of `GripperLink`: Modbus RTU, the URCap socket, and third-party ROS drivers."""
