"""Policy bundles, tactile encoders and masks, and the observations and actions of each type of policy."""
