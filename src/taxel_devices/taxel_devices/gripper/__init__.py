"""The Robotiq 2F-85: registers, transports, limits, controller and emulator."""
