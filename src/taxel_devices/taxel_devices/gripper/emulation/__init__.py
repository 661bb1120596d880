"""An emulated 2F-85: its motor model, its registers, and servers for its wire protocols."""
