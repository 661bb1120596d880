"""The Tactile Gated Policy, with its training, export and evaluation."""
