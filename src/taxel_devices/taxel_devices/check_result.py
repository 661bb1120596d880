"""The result of one check of `taxel check`."""

from dataclasses import dataclass
from enum import StrEnum

from taxel_core.faults import FaultCode


class CheckStatus(StrEnum):
    """Whether a check passed. The value is the label that `taxel check` prints."""

    OK = "ok"
    FAIL = "FAIL"


@dataclass(frozen=True)
class CheckResult:
    """One line of a self-test report.

    Attributes:
        subject: What was checked.
        detail: What was measured.
        hint: How to fix the failure. A check has failed if and only if it has a hint.
        code: The fault code, if the check failed on a fault that the device's driver reported.
    """

    subject: str
    detail: str
    hint: str | None = None
    code: FaultCode | None = None

    @property
    def failed(self) -> bool:
        """Whether the check failed."""
        return bool(self.hint)

    @property
    def status(self) -> CheckStatus:
        """The label of the result."""
        return CheckStatus.FAIL if self.failed else CheckStatus.OK
