"""The `taxel` command and its reports."""
