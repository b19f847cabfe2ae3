"""Writing files so that a reader never sees half of one, and naming what they were made from."""

import errno
import hashlib
import json
import os
import secrets
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from galpipe.errors import GalpipeError

STALE_RETRIES = 10


@contextmanager
def atomic(path: Path, mode: int = 0o666, *, durable: bool = True) -> Iterator[Path]:
    """Yield an empty scratch file that replaces `path` if the block succeeds, and vanishes if not.

    A file need not be `durable`, and wait for the disk, if one that a power cut had spoilt would be made again.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    scratch = path.with_name(f".{path.name}.{secrets.token_hex(4)}.part")
    scratch.touch(mode, exist_ok=False)
    try:
        yield scratch
        if durable:
            with scratch.open("rb") as written:
                os.fsync(written.fileno())
        scratch.replace(path)
    except OSError as error:
        if error.filename is None and error.errno:  # as on a full disk
            error.filename = str(path)
        raise
    finally:
        scratch.unlink(missing_ok=True)


def writable_folder(path: Path) -> Path | None:
    """The nearest folder that exists at or above `path`, if this user can write in it."""
    nearest = next(folder for folder in (path.resolve(), *path.resolve().parents) if folder.exists())
    return nearest if nearest.is_dir() and os.access(nearest, os.W_OK) else None


def check_output(out: Path, inputs: Iterable[Path] = ()) -> None:
    """Before any work is done: refuse an `out` that cannot be written, or that would replace an input."""
    if out.exists() and any(path.exists() and out.samefile(path) for path in inputs):
        raise GalpipeError(f"--out {out} would overwrite an input. Choose another name.")
    if out.exists() and not out.is_file():
        raise GalpipeError(f"--out {out} is a folder or a device. Name a file.")
    if not writable_folder(out.resolve().parent):
        raise GalpipeError(f"{out} cannot be written. Give --out a path in a folder of your own.")


def write_json(path: Path, content: dict[str, Any], version: int, mode: int = 0o666) -> None:
    with atomic(path, mode) as scratch:
        scratch.write_text(json.dumps({"format": version} | content), encoding="utf-8")


def read_json(path: Path, version: int) -> dict[str, Any]:
    """What `write_json` wrote, provided that its format is no newer than `version`."""
    try:
        content = json.loads(_read_afresh(path))
        check_format(path, content.pop("format"), version)
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise GalpipeError(f"{path} is damaged ({error!r}). Delete it and repeat the command that wrote it.") from error
    return content


def _read_afresh(path: Path) -> bytes:
    """On NFS, a file that another node has just replaced gives a stale handle until it is opened again."""
    for _ in range(STALE_RETRIES):
        try:
            return path.read_bytes()
        except OSError as error:
            if error.errno != errno.ESTALE:
                raise
            time.sleep(0.1)
    return path.read_bytes()


def check_format(path: Path, found: int, known: int) -> None:
    if found > known:
        raise GalpipeError(f"{path} has format {found}, but this galpipe reads up to format {known}. Upgrade galpipe.")


def fingerprint(*parts: Any) -> str:
    """A short digest of values that JSON can hold."""
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:12]
