"""Physics engines: MuJoCo, and a proxy for an engine that runs in a subprocess."""
