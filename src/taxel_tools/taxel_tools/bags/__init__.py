"""Reading and writing of rosbag2 directories without ROS."""
