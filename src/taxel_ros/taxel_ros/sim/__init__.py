"""The simulator side of the graph, and sessions that drive a simulated graph from Python."""
