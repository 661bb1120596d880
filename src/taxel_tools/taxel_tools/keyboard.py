"""Non-blocking line input from the terminal."""

import threading
from queue import SimpleQueue

_STDIN_FILE_DESCRIPTOR = 0
_END_OF_INPUT = ""  # Any real line has at least one character.


class KeyboardReader:
    """Reads standard input in a background thread.

    Attributes:
        last_key: The first non-blank character of the last consumed line, in lower case. Empty for a blank line.
    """

    def __init__(self) -> None:
        self.last_key = ""
        self._lines = SimpleQueue[str]()
        threading.Thread(target=self._read_lines, daemon=True).start()

    def poll_line(self) -> bool:
        """Consume one pending line, and return whether there was one.

        Raises:
            EOFError: At the end of the input.
        """
        if self._lines.empty():
            return False
        line = self._lines.get()
        if line == _END_OF_INPUT:
            raise EOFError
        self.last_key = line.strip().lower()[:1]
        return True

    def _read_lines(self) -> None:
        # A thread that blocks on `sys.stdin` itself would block the interpreter's shutdown.
        with open(_STDIN_FILE_DESCRIPTOR, closefd=False) as stream:
            for line in stream:
                self._lines.put(line)
        self._lines.put(_END_OF_INPUT)
