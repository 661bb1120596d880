"""The errors that the `taxel` command reports without a traceback."""

from typing import Self

from taxel_core.faults import Fault, FaultCode


class TaxelError(Exception):
    """An error in the user's input, files or devices. The message names the cause and, if one is known, a hint.

    Attributes:
        code: The fault code if a run-time fault caused the error, else None.
    """

    def __init__(self, message: str, code: FaultCode | None = None) -> None:
        super().__init__(message)
        self.code = code

    @classmethod
    def from_fault(cls, fault: Fault) -> Self:
        """Create the error that reports `fault`."""
        return cls(fault.message, fault.code)


class InvalidArgumentError(TaxelError):
    """A command-line option, node parameter or profile argument has an invalid value."""


class MissingDependencyError(TaxelError):
    """A required package is not installed, or has an unsupported version."""


class FileAccessError(TaxelError):
    """A file is missing, or cannot be read or written."""


class OutputExistsError(FileAccessError):
    """Writing would overwrite an existing file or directory."""


class FileFormatError(TaxelError):
    """The content of a file is corrupt, ambiguous or violates its schema."""


class UnsupportedVersionError(FileFormatError):
    """A file has a format version that this release cannot read."""


class SizeLimitError(FileFormatError):
    """An input exceeds its documented size limit."""


class CalibrationError(TaxelError):
    """The recorded data does not support a calibration."""


class IncompatiblePolicyError(TaxelError):
    """A policy was not trained for these pads, this robot or this task."""


class DeviceError(TaxelError):
    """A pad, gripper, arm or load cell is unavailable or reports a fault."""


class RequestRejectedError(TaxelError):
    """A node rejected a request because a precondition is not met."""


class RequestFailedError(TaxelError):
    """A motion, script or run started and did not succeed."""


class GraphError(TaxelError):
    """A process of the ROS graph exited, or the graph is misconfigured."""


class GraphTimeoutError(GraphError):
    """A node, topic or service did not respond within the timeout."""


class SimulationError(TaxelError):
    """A physics engine failed, or a task definition is invalid."""


class TrainingError(TaxelError):
    """A training run cannot start, resume or continue."""
