"""Output of the commands: HTML reports, score tables and result files."""
