"""Atomic writes, and size-limited reads of PyTorch archives."""

import io
import os
import shutil
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from taxel_core.errors import FileAccessError, FileFormatError, OutputExistsError, SizeLimitError

_CORRUPT_ZIP_ERRORS = (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, ValueError, OverflowError)


def check_writable(path: Path, *, overwrite: bool) -> None:
    """Check that a file may be written at `path`. Call this before a long computation, to fail early.

    Raises:
        FileAccessError: If `path` is a directory.
        OutputExistsError: If `path` exists and `overwrite` is false.
    """
    if path.is_dir():
        raise FileAccessError(f"{path} is a directory; specify a file")
    if path.exists() and not overwrite:
        raise OutputExistsError(f"{path} exists; choose another name or pass --force")


def is_absent_or_empty(directory: Path) -> bool:
    """Return whether `directory` does not exist or is an empty directory."""
    if not directory.exists():
        return True
    return directory.is_dir() and not any(directory.iterdir())


@contextmanager
def replace_atomically(path: Path, *, overwrite: bool) -> Iterator[Path]:
    """Yield a temporary path, and rename it to `path` if the block succeeds. On failure, `path` is unchanged.

    Raises:
        FileAccessError: If the block or the renaming raises `OSError`. The message names `path`.
    """
    check_writable(path, overwrite=overwrite)
    with _reserve_sibling_path(path, "part") as temporary_path, _report_write_error(path):
        yield temporary_path
        _sync_file(temporary_path)
        temporary_path.replace(path)


def write_text(path: Path, text: str, *, overwrite: bool) -> None:
    """Write a UTF-8 text file atomically."""
    write_files({path: text}, overwrite=overwrite)


def write_files(contents: Mapping[Path, str | bytes], *, overwrite: bool) -> None:
    """Write all files or none. Text is encoded as UTF-8.

    Raises:
        OutputExistsError: If one of the files exists and `overwrite` is false.
        FileAccessError: If one of the files cannot be written. The message names it.
    """
    for path in contents:
        check_writable(path, overwrite=overwrite)
    with ExitStack() as stack:
        temporary_paths = {}
        for path, content in contents.items():
            temporary_paths[path] = stack.enter_context(_reserve_sibling_path(path, "part"))
            with _report_write_error(path):
                temporary_paths[path].write_bytes(content.encode() if isinstance(content, str) else content)
                _sync_file(temporary_paths[path])
        for position, (path, temporary_path) in enumerate(temporary_paths.items(), 1):
            if position < len(contents):  # Nothing can fail after the last file is replaced.
                stack.enter_context(_restore_on_failure(path))
            with _report_write_error(path):
                temporary_path.replace(path)


@contextmanager
def _reserve_sibling_path(path: Path, suffix: str) -> Iterator[Path]:
    """Yield a hidden path in the directory of `path`, and afterwards delete the file there, if any."""
    with _report_write_error(path):
        path.parent.mkdir(parents=True, exist_ok=True)
    sibling_path = path.with_name(f".{path.name}.{os.getpid()}.{suffix}")
    try:
        yield sibling_path
    finally:
        with suppress(OSError):
            sibling_path.unlink()


@contextmanager
def _restore_on_failure(path: Path) -> Iterator[None]:
    """If the block fails, restore the previous content of `path`, or its absence."""
    with _reserve_sibling_path(path, "backup") as backup_path:
        has_existed = os.path.lexists(path)
        if has_existed:
            with _report_write_error(path):
                shutil.copy2(path, backup_path, follow_symlinks=False)
        try:
            yield
        except BaseException:
            with suppress(OSError):  # The restoration fails if `path` itself could not be replaced.
                if has_existed:
                    backup_path.replace(path)
                else:
                    path.unlink()
            raise


@contextmanager
def _report_write_error(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise FileAccessError(f"cannot write {path}: {error.strerror or error}") from error


def _sync_file(path: Path) -> None:
    with path.open("rb") as file:
        os.fsync(file.fileno())


def read_archive(path: Path, max_bytes: int, description: str) -> bytes:
    """Read a PyTorch file, which is a zip archive, and verify its checksums. PyTorch does not verify them.

    Args:
        path: The file to read.
        max_bytes: The limit on both the file size and the uncompressed size.
        description: The expected type of file, such as "checkpoint", for error messages.

    Raises:
        SizeLimitError: If the file or its uncompressed content is larger than `max_bytes`.
        FileFormatError: If the file is not a zip archive, or a checksum does not match.
    """
    size_error = SizeLimitError(f"{path} is larger than the limit of {max_bytes >> 20} MiB for a {description}")
    if path.stat().st_size > max_bytes:
        raise size_error
    content = path.read_bytes()
    try:
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            if sum(entry.file_size for entry in archive.infolist()) > max_bytes:
                raise size_error
            is_intact = archive.testzip() is None
    except _CORRUPT_ZIP_ERRORS:
        is_intact = False
    if not is_intact:
        raise FileFormatError(f"{path} is corrupt or is not a {description}")
    return content
