"""The result of one experiment, for the terminal and for the HTML report."""

import textwrap
from collections.abc import Sequence
from dataclasses import dataclass

_DESCRIPTION_WIDTH = 110


@dataclass(frozen=True)
class ExperimentResult:
    """A table of formatted results. `str()` gives the text for the terminal.

    Attributes:
        title: The name of the experiment.
        description: The method or, if the experiment did not run, the data that it requires.
        header: The column names.
        rows: The cells. Empty if the experiment did not run.
    """

    title: str
    description: str
    header: Sequence[str] = ()
    rows: Sequence[Sequence[str]] = ()

    def __str__(self) -> str:
        lines = [self.title, textwrap.fill(self.description, _DESCRIPTION_WIDTH)]
        if self.rows:
            table = [self.header, *self.rows]
            column_widths = [max(map(len, column)) for column in zip(*table, strict=True)]
            lines += ["  ".join(map(str.ljust, row, column_widths)).rstrip() for row in table]
        return "\n".join(lines)
