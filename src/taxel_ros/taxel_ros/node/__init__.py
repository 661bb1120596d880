"""Base classes and shared components of the nodes."""
