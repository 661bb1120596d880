"""Protocols, emulators and motion limits of the devices that Taxel drives."""
