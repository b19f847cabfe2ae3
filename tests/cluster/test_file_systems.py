"""What shared file systems do to locks and to files that are polled."""

import errno
import fcntl
import subprocess
import sys
from pathlib import Path

import pytest
from filelock import Timeout

from galpipe.files import read_json, write_json
from galpipe.locks import file_lock


@pytest.mark.parametrize("number", [524, errno.ENOLCK, errno.ENOSYS])
def test_without_flock_a_lock_excludes_and_does_not_outlive_its_holder(number, tmp_path, monkeypatch):
    def refuse(*arguments):
        raise OSError(number, "no flock here")

    monkeypatch.setattr(fcntl, "flock", refuse)
    holder = (
        "import sys, pathlib, galpipe.locks\n"
        "with galpipe.locks.lease(pathlib.Path(sys.argv[1])): print(flush=True); input()"
    )
    command = [sys.executable, "-c", holder, tmp_path / "a.lease"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        process.stdout.readline()
        with pytest.raises(Timeout):
            file_lock(tmp_path / "a.lock").acquire(blocking=False)
        process.kill()
    with file_lock(tmp_path / "a.lock").acquire(timeout=100) as lock:
        assert lock.is_locked


def test_a_file_with_a_stale_handle_is_read_again(tmp_path, monkeypatch):
    write_json(tmp_path / "a.json", {"state": "done"}, 1)
    faults, read_bytes = [OSError(errno.ESTALE, "Stale file handle")] * 2, Path.read_bytes

    def stale_at_first(path):
        if faults:
            raise faults.pop()
        return read_bytes(path)

    monkeypatch.setattr(Path, "read_bytes", stale_at_first)
    assert read_json(tmp_path / "a.json", 1) == {"state": "done"} and not faults
