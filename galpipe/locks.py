"""Locks between processes, on any file system."""

import errno
import fcntl
import tempfile
from functools import cache
from pathlib import Path

from filelock import BaseFileLock, FileLock, SoftFileLease

LEASE_SECONDS = 30.0
# What flock gives on NFS without lockd, on Lustre mounted noflock, and through Cray's DVS (524).
NO_FLOCK = (errno.ENOLCK, errno.ENOSYS, errno.EOPNOTSUPP, 524)


def file_lock(path: Path) -> BaseFileLock:
    """The kernel's lock where the file system has one, and a lease elsewhere. Neither outlives a killed holder."""
    return FileLock(path) if _has_flock(path.parent) else lease(path.with_suffix(".lease"))


def lease(path: Path) -> BaseFileLock:
    """A file that its holder keeps renewing, which therefore holds across nodes however they mount the folder."""
    return SoftFileLease(path, lease_duration=LEASE_SECONDS)


def longest_wait() -> float:
    """Seconds after which a lock that is still taken has a live holder."""
    return 1.5 * LEASE_SECONDS


@cache
def _has_flock(folder: Path) -> bool:
    try:
        with tempfile.TemporaryFile(dir=folder) as file:
            fcntl.flock(file, fcntl.LOCK_EX)
    except OSError as error:
        return error.errno not in NO_FLOCK  # any other fault is for the real lock to report
    return True
