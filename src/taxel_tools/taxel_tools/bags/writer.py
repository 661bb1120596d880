"""A rosbag2 writer whose bags remain readable after `kill -9`, a full disk or a power failure."""

import itertools
import os
import threading
from contextlib import suppress
from pathlib import Path
from typing import Self

from taxel_core.errors import FileAccessError, OutputExistsError
from taxel_core.io.files import is_absent_or_empty, write_text
from taxel_tools.bags.mcap_files import McapEncoder, lock_storage_file, prepare_for_append
from taxel_tools.bags.metadata import StorageFileSummary, format_metadata
from taxel_tools.bags.reader import METADATA_FILENAME, Topic

SYNC_PERIOD_S = 0.25


class BagWriter:
    """Writes CDR messages to a new MCAP file in a bag directory. Use it as a context manager, or call `close`.

    A background thread flushes the file to disk every `SYNC_PERIOD_S`, even if no further message arrives.

    Attributes:
        path: The MCAP file.
    """

    def __init__(self, directory: Path, *, append: bool = False) -> None:
        """Create the MCAP file.

        Args:
            directory: The bag directory.
            append: Whether to add the file to an existing bag. Otherwise `directory` must be absent or empty.

        Raises:
            OutputExistsError: If `directory` has content and `append` is false.
            FileFormatError: If the content of `directory` is not a bag of uncompressed MCAP files.
            FileAccessError: If another process is recording to the bag.
        """
        has_content = not is_absent_or_empty(directory)
        if has_content and not append:
            raise OutputExistsError(f"{directory} exists, and a recording never overwrites files; choose another name")
        self._previous_summaries = prepare_for_append(directory) if has_content else []
        directory.mkdir(parents=True, exist_ok=True)
        self.path = _find_unused_path(directory, first_index=len(self._previous_summaries))
        self._summary = StorageFileSummary(self.path.name)

        self._file = self.path.open("xb")
        lock_storage_file(self._file)
        self._mcap = McapEncoder(self._file)
        self._write_error: OSError | None = None

        self._lock = threading.Lock()
        self._close_requested = threading.Event()
        self._sync_thread = threading.Thread(target=self._sync_periodically, name="bag sync", daemon=True)
        self._sync_thread.start()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def write(self, topic_name: str, type_name: str, log_ns: int, data: bytes) -> None:
        """Append one message.

        Args:
            topic_name: The absolute name of the topic.
            type_name: A standard message type, such as `sensor_msgs/msg/Image`.
            log_ns: The log time.
            data: The CDR bytes.

        Raises:
            FileAccessError: If this write or a previous one failed.
            InvalidArgumentError: If `type_name` is not a standard type.
        """
        topic = Topic(topic_name, type_name)
        with self._lock:
            self._check_write_error()
            if self._close_requested.is_set():
                raise ValueError(f"{self.path} is closed")
            try:
                self._mcap.add_message(topic, log_ns, data)
            except OSError as error:
                self._write_error = error
                self._check_write_error()
            self._summary.add_message(topic, log_ns)

    def close(self) -> None:
        """Write the file's index and the bag's `metadata.yaml`. Raises `FileAccessError` if any write failed."""
        with self._lock:
            if self._close_requested.is_set():
                return
            self._close_requested.set()
        self._sync_thread.join()
        try:
            if self._write_error is None:
                self._finalize_bag()
        except OSError as error:
            self._write_error = error
        finally:
            with suppress(OSError):
                self._file.close()
        self._check_write_error()

    def _finalize_bag(self) -> None:
        self._mcap.finish()
        self._file.flush()
        os.fsync(self._file.fileno())
        metadata = format_metadata([*self._previous_summaries, self._summary])
        write_text(self.path.with_name(METADATA_FILENAME), metadata, overwrite=True)

    def _sync_periodically(self) -> None:
        while not self._close_requested.wait(SYNC_PERIOD_S) and self._write_error is None:
            try:
                with self._lock:
                    self._mcap.flush()
                os.fsync(self._file.fileno())
            except OSError as error:
                self._write_error = error

    def _check_write_error(self) -> None:
        if self._write_error is not None:
            raise FileAccessError(
                f"cannot write {self.path}: {self._write_error.strerror}; the messages recorded so far remain readable"
            )


def _find_unused_path(directory: Path, first_index: int) -> Path:
    bag_name = directory.resolve().name
    candidates = (directory / f"{bag_name}_{index}.mcap" for index in itertools.count(first_index))
    return next(path for path in candidates if not path.exists())
