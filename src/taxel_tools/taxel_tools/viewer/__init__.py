"""The browser-based viewer of a running graph or a bag."""
