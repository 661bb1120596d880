"""Tactile pad models, representations, calibration and policy bundles. No module in this package imports ROS."""
