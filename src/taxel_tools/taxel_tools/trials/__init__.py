"""Studies of repeated trials: the plan, the runner, the ledger of results and their summary."""
