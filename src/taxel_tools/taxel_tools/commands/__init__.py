"""One module per subcommand, each with `add_arguments(parser)` and `run(arguments)`.

`run` reports a failure by raising a `TaxelError`. Heavy and optional packages are imported inside functions, so that
`--help` is fast and works without them.
"""
