"""Tactile sensors: readers and emulators behind one interface, and their self-test."""
