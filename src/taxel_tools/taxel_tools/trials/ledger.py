"""The ledger of a study: a JSON Lines file to which each result is synced before the next trial starts."""

import fcntl
import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict
from enum import StrEnum, auto
from pathlib import Path
from typing import Any

import msgspec

from taxel_core.errors import (
    FileAccessError,
    FileFormatError,
    OutputExistsError,
    SizeLimitError,
    UnsupportedVersionError,
)
from taxel_core.io.decoding import convert_record
from taxel_core.io.files import is_absent_or_empty, write_text
from taxel_tools.trials.plan import PlannedTrial, StudyPlan

FORMAT_VERSION = 1
LEDGER_FILENAME = "ledger.jsonl"
MAX_LEDGER_BYTES = 128 << 20


class Evaluator(StrEnum):
    """The source of a trial's `succeeded` flag."""

    OPERATOR = auto()
    RUN = auto()  # The final state of the policy run.
    TRUTH = auto()  # The simulator's state at the end of the run.


class TrialResult(PlannedTrial, frozen=True, forbid_unknown_fields=True):
    """One completed trial, which is one line of the ledger."""

    succeeded: bool
    evaluator: Evaluator = msgspec.field(name="judge")
    outcome: str  # The final state of the run, or an error message.
    bag: str  # Relative to the study's directory.
    model_sha256: str
    calibration_sha256: str
    finished_at: str = msgspec.field(name="time")  # ISO 8601, in UTC.


class _LedgerHeader(msgspec.Struct):
    """The first line of the ledger."""

    format_version: Any
    plan: dict[str, Any] = msgspec.field(default_factory=dict)


class Ledger:
    """A header line with the plan, then one line per `TrialResult`. A truncated last line is ignored.

    Attributes:
        path: The ledger file.
        plan: The plan with which the study was started.
        results: The completed trials, in order.
    """

    def __init__(self, path: Path) -> None:
        """Read a ledger.

        Args:
            path: The ledger file, or the study's directory.

        Raises:
            FileAccessError: If the file cannot be read.
            FileFormatError: If the file is corrupt, too large or of another format version.
        """
        self.path = path if path.name == LEDGER_FILENAME else path / LEDGER_FILENAME
        content = self._read_bytes()
        try:
            content = _drop_incomplete_line(content)
            self.plan, self.results = self._decode_lines(content)
        except (ValueError, RecursionError) as error:
            raise FileFormatError(f"{self.path} is corrupt or is not a ledger: {error}") from error
        self._valid_byte_count = len(content)  # Excludes the final newline.

    @property
    def directory(self) -> Path:
        """The study's directory, which also contains the bags."""
        return self.path.parent

    def get_remaining_trials(self) -> list[PlannedTrial]:
        """Return the planned trials that have no result, in order."""
        completed_numbers = {result.number for result in self.results}
        return [trial for trial in self.plan.generate_trials() if trial.number not in completed_numbers]

    def append(self, result: TrialResult) -> None:
        """Append a result, replacing any truncated last line, and sync the file to disk."""
        entry = b"\n" + json.dumps(msgspec.to_builtins(result)).encode()
        with self.path.open("r+b") as file:
            file.seek(self._valid_byte_count)
            file.truncate()
            file.write(entry + b"\n")
            file.flush()
            os.fsync(file.fileno())
        self._valid_byte_count += len(entry)
        self.results.append(result)

    def _read_bytes(self) -> bytes:
        try:
            if self.path.stat().st_size > MAX_LEDGER_BYTES:
                raise SizeLimitError(f"{self.path} is larger than the limit of {MAX_LEDGER_BYTES >> 20} MiB")
            return self.path.read_bytes()
        except OSError as error:
            raise FileAccessError(f"cannot read {self.path}: {error.strerror}") from error

    def _decode_lines(self, content: bytes) -> tuple[StudyPlan, list[TrialResult]]:
        records = [json.loads(line) for line in content.splitlines() if line.strip()]
        if not records:
            raise ValueError("the header line is missing")
        header = convert_record(records[0], _LedgerHeader)
        if header.format_version != FORMAT_VERSION:
            raise UnsupportedVersionError(
                f"{self.path} has format version {header.format_version!r}, "
                f"but this release reads version {FORMAT_VERSION}"
            )
        plan = StudyPlan.from_dict(header.plan)
        results = [convert_record(record, TrialResult, strict=True) for record in records[1:]]
        return plan, results


@contextmanager
def open_study(directory: Path, plan: StudyPlan) -> Iterator[Ledger]:
    """Create or resume the study in `directory`, and hold an exclusive lock on its ledger.

    Raises:
        OutputExistsError: If `directory` contains a study with a different plan.
        FileAccessError: If another process holds the lock, or `directory` has content but no ledger.
    """
    ledger_path = directory / LEDGER_FILENAME
    if is_absent_or_empty(directory):
        header = _LedgerHeader(format_version=FORMAT_VERSION, plan=asdict(plan))
        write_text(ledger_path, json.dumps(msgspec.to_builtins(header)) + "\n", overwrite=False)
    if Ledger(directory).plan != plan:
        raise OutputExistsError(f"{directory} contains a study with a different plan; choose another directory")
    with ledger_path.open("rb") as lock_file:
        try:
            fcntl.flock(lock_file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise FileAccessError(f"another process is running the study in {directory}") from None
        yield Ledger(directory)  # Read again, because the previous lock holder may have appended results.


def _drop_incomplete_line(content: bytes) -> bytes:
    """Remove the final newline and any truncated last line.

    A last line that is valid JSON is kept even without a newline, which an editor may have removed.
    """
    previous_lines, _, last_line = content.rpartition(b"\n")
    try:
        json.loads(last_line)
    except ValueError:
        return previous_lines
    return content
