"""The training loop, with its configuration, checkpoints, validation and export."""
