"""Demonstrations for imitation policies: recording, conversion to datasets, and comparison of the policies."""
