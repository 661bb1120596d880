"""Topic names, QoS profiles, message conversion and the lockstep protocol."""
