"""The episodes that `taxel demo` runs on the simulated graph, and their reports."""
