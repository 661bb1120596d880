"""A load cell that prints one reading per line on a serial port, as most amplifier boards and scales can."""

import re
from collections import Counter

from taxel_devices.load_cell_parser import LineOptions, Reading, parse_reading
from taxel_devices.ports import LinkError, open_serial

_READ_BYTES = 4096
_MAX_LINE_BYTES = 200
_MAX_CONSECUTIVE_INVALID_LINES = 20  # A board may print a banner before its first reading.
_DETECTION_READING_COUNT = 6  # A format that occurs this often is periodic output, and not a banner.
_MIN_PERIODIC_COUNT = 2  # A line with a unit that has recurred by then takes precedence over lines without one.
_MAX_DETECTION_FORMAT_COUNT = 50


class ForceDecoder:
    """Converts the lines of one load cell to forces.

    A status line may contain a number too. The decoder therefore detects the format of the periodic readings from the
    first lines, which yield no force, and then accepts only lines of that format.
    """

    def __init__(self, options: LineOptions) -> None:
        self._options = options
        self._line_format: tuple[str, ...] | None = None
        self._format_counts: Counter[tuple[str, ...]] = Counter()
        self._examples: dict[tuple[str, ...], tuple[str, Reading]] = {}  # The latest line of each format.
        self._invalid_lines: list[tuple[str, str]] = []  # Each line since the last reading, with its error message.

    def decode_line(self, line: str) -> float | None:
        """Return the force in newtons, or None for a line that is skipped.

        Raises:
            ValueError: If the stream has no readings, or it is ambiguous which numbers are forces or in what unit.
        """
        try:
            reading = parse_reading(line, self._options)
        except ValueError as error:
            self._skip_line(line, str(error))
            return None
        if self._line_format is None:
            self._detect_format(line, reading)
        elif reading.line_format != self._line_format:
            previous_line, _ = self._examples[self._line_format]
            self._skip_line(line, f"its format differs from that of the previous readings, such as {previous_line!r}")
            return None
        self._invalid_lines.clear()
        if reading.line_format != self._line_format:
            return None
        try:
            return reading.to_newtons(self._options.newtons_per_unit)
        except ValueError as error:
            raise ValueError(f"cannot convert {line!r}: {error}") from error

    def _skip_line(self, line: str, error_message: str) -> None:
        self._invalid_lines.append((line, error_message))
        if len(self._invalid_lines) > _MAX_CONSECUTIVE_INVALID_LINES:
            # Report the most frequent cause, because the last line may be an occasional status line.
            ((common_message, _),) = Counter(message for _, message in self._invalid_lines).most_common(1)
            example = next(text for text, message in reversed(self._invalid_lines) if message == common_message)
            raise ValueError(f"cannot parse {example!r}: {common_message}")

    def _detect_format(self, line: str, reading: Reading) -> None:
        counts = self._format_counts
        counts[reading.line_format] += 1
        self._examples[reading.line_format] = (line, reading)
        if len(counts) > _MAX_DETECTION_FORMAT_COUNT:
            raise ValueError(f"no two lines have the same format, the last being {line!r}; check --load-cell-baud")
        if counts[reading.line_format] < _DETECTION_READING_COUNT:
            return

        periodic_formats = [line_format for line_format, count in counts.most_common() if count >= _MIN_PERIODIC_COUNT]
        formats_with_unit = [line_format for line_format in periodic_formats if self._examples[line_format][1].unit]
        best_format, *other_formats = formats_with_unit or periodic_formats
        if other_formats and 2 * counts[other_formats[0]] >= counts[best_format]:
            best_line, _ = self._examples[best_format]
            other_line, _ = self._examples[other_formats[0]]
            raise ValueError(
                f"both {best_line!r} and {other_line!r} may be the force; pass its label as --load-cell-field"
            )
        self._line_format = best_format


class LoadCell:
    """A non-blocking reader of a load cell."""

    def __init__(self, port: str, baud: int, options: LineOptions) -> None:
        self._port = port
        self._decoder = ForceDecoder(options)
        self._serial = open_serial(port, 0, baud)
        # None until the first line ending, because the port may have been opened in the middle of a line.
        self._partial_line: bytes | None = None

    def read_forces_n(self) -> list[float]:
        """Return the readings that have arrived since the last call.

        Raises:
            LinkError: If the load cell was unplugged, or its output cannot be parsed.
        """
        try:
            forces_n = [self._decoder.decode_line(line) for line in self._read_lines()]
        except ValueError as error:
            raise LinkError(f"the load cell on {self._port}: {error}") from error
        return [force_n for force_n in forces_n if force_n is not None]

    def close(self) -> None:
        """Close the serial port."""
        self._serial.close()

    def _read_lines(self) -> list[str]:
        """Return the non-empty lines that have been completed since the last call."""
        try:
            data = self._serial.read(_READ_BYTES)
        except OSError as error:
            raise LinkError(f"the load cell on {self._port} was unplugged") from error
        *lines, partial_line = re.split(rb"[\r\n]", (self._partial_line or b"") + data)
        if len(partial_line) > _MAX_LINE_BYTES:
            raise LinkError(f"the load cell on {self._port} sends no lines of text; check --load-cell-baud")
        is_synchronized = self._partial_line is not None
        complete_lines = lines if is_synchronized else lines[1:]
        if is_synchronized or lines:
            self._partial_line = partial_line
        return [line.decode(errors="replace") for line in complete_lines if line.strip()]
