"""Atomic writes of one file and of several."""

import errno
import re
from pathlib import Path

import pytest

from taxel_core.errors import FileAccessError, OutputExistsError
from taxel_core.io.files import replace_atomically, write_files


def read_directory(directory):
    return {path.name: path.read_text() for path in directory.iterdir()}


def test_failed_write_preserves_existing_file(tmp_path):
    path = tmp_path / "file.txt"
    path.write_text("original")
    expected_error = pytest.raises(FileAccessError, match=re.escape(str(path)))
    with expected_error, replace_atomically(path, overwrite=True) as temporary_path:
        temporary_path.write_text("partial")
        raise OSError("disk full")
    assert read_directory(tmp_path) == {"file.txt": "original"}


def test_all_files_are_replaced(tmp_path):
    (tmp_path / "first").write_text("original")
    write_files({tmp_path / "first": "text", tmp_path / "second": b"bytes"}, overwrite=True)
    assert read_directory(tmp_path) == {"first": "text", "second": "bytes"}


def test_no_file_is_written_if_one_exists(tmp_path):
    (tmp_path / "second").write_text("original")
    with pytest.raises(OutputExistsError):
        write_files({tmp_path / "first": "new", tmp_path / "second": "new"}, overwrite=False)
    assert read_directory(tmp_path) == {"second": "original"}


@pytest.mark.parametrize("failing_name", ["existing", "absent", "last"])
@pytest.mark.parametrize("failing_method", ["write_bytes", "replace"])
def test_failure_of_any_file_leaves_all_unchanged(tmp_path, monkeypatch, failing_method, failing_name):
    original = {"existing": "original", "last": "original"}
    for name, text in original.items():
        (tmp_path / name).write_text(text)
    method = getattr(Path, failing_method)

    def fail_for_one_file(path, argument):
        if failing_name in path.name:
            raise OSError(errno.ENOSPC, "No space left on device")
        return method(path, argument)

    monkeypatch.setattr(Path, failing_method, fail_for_one_file)
    with pytest.raises(FileAccessError, match=re.escape(str(tmp_path / failing_name))):
        write_files({tmp_path / name: "new" for name in ("existing", "absent", "last")}, overwrite=True)
    assert read_directory(tmp_path) == original
