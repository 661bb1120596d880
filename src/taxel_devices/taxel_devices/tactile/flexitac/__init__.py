"""FlexiTac pads, each with its own board and serial port: protocol, reader, emulator and self-test."""
