"""The Robotiq TSF-85 hub: protocol, reader, emulator and self-test."""
