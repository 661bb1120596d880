"""Site files, robot dynamics files, argument parsing and the paths of installed resources."""
