"""Processing of raw counts, one sample at a time: filters, baseline, fault detection and derived outputs."""
