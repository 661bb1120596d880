"""Atomic file writes, size-limited file reads, the YAML reader and typed decoding of stored records."""
