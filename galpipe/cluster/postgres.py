"""A PostgreSQL server of the user's own, with its data in the work folder."""

import ctypes
import os
import pwd
import secrets
import shutil
import signal
import socket
import subprocess
import sys
import time
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any, Self

import psutil
from filelock import Timeout

from galpipe import locks, paths
from galpipe.errors import GalpipeError, explain
from galpipe.files import atomic, write_json
from galpipe.search import server

MAX_CONNECTIONS = 2100  # two for each worker that a site may ask for, and some for watching
UNPRIVILEGED = "nobody"
PR_SET_PDEATHSIG = 1


class CannotServe(GalpipeError):
    """The server does not start, and would not in another job."""


def find_programs() -> Path:
    """The folder of initdb and postgres, which Debian and Red Hat keep off the PATH."""
    packaged = [*Path("/usr/lib/postgresql").glob("*/bin"), *Path("/usr").glob("pgsql-*/bin")]
    folders = [str(Path(sys.executable).parent), os.environ.get("PATH", ""), *map(str, sorted(packaged, reverse=True))]
    if found := shutil.which("initdb", path=os.pathsep.join(folders)):
        return Path(found).resolve().parent
    raise CannotServe(
        "PostgreSQL's server programs (initdb, postgres) are not on the PATH. Install them with `conda install -c "
        "conda-forge postgresql` or `apt install postgresql`, load their module, or set $GALPIPE_STORAGE to a server."
    )


class Postgres:
    """Runs as a child of this process, on a free port, and holds a lease that keeps other servers from the folder."""

    def __init__(self, work: Path, address: str | None = None) -> None:
        """`address` is where other nodes reach this one. Without it, only this machine can connect."""
        self.work, self.address, self.programs = work, address, find_programs()
        self.folder = paths.database(work)
        self.log = self.folder / "server.log"
        self.user = pwd.getpwnam(UNPRIVILEGED) if os.geteuid() == 0 else None

    def __enter__(self) -> Self:
        with ExitStack() as stack:
            try:
                self.folder.mkdir(parents=True, exist_ok=True)
                self._descriptor = os.open(self.folder, os.O_RDONLY)  # which follows the folder if that is moved
                stack.callback(os.close, self._descriptor)
                stack.enter_context(locks.lease(self.folder / "server.lease").acquire(timeout=locks.longest_wait()))
                self._start(stack)
            except Timeout as error:
                raise CannotServe(f"Another server has {self.folder}. End it with `galpipe cancel`.") from error
            except (GalpipeError, OSError) as error:
                raise CannotServe(explain(error)) from error
            self._cleanup = stack.pop_all()
        return self

    def __exit__(self, *error: object) -> None:
        self._cleanup.close()

    def check(self) -> None:
        if self.process.poll() is not None:
            raise self._failure("PostgreSQL ended")
        if not self.folder.exists() or not os.path.samestat(self.folder.stat(), os.fstat(self._descriptor)):
            raise GalpipeError(f"{self.work} was moved or deleted while its database ran.")

    def _start(self, stack: ExitStack) -> None:
        data = self.folder / "data"
        if not data.exists():
            self._create(data)
        _forget_foreign_process(data)
        with socket.create_server(("", 0) if self.address else ("127.0.0.1", 0)) as probe:
            port = probe.getsockname()[1]
        settings = {
            "port": port,
            "listen_addresses": "*" if self.address else "127.0.0.1",
            "unix_socket_directories": "",
            "max_connections": MAX_CONNECTIONS,
            "tcp_keepalives_idle": 30,  # frees the lock of a worker whose node has died
            "tcp_keepalives_interval": 10,
        }
        self.process = self._spawn("postgres", data, *(f"--{name}={value}" for name, value in settings.items()))
        stack.callback(self._stop)
        target = "--host=127.0.0.1", f"--port={port}", f"--username={server.USER}"
        while subprocess.call([self.programs / "pg_isready", "--quiet", *target]):
            self.check()
            time.sleep(0.1)
        write_json(
            paths.database_address(self.work), {"host": self.address or "127.0.0.1", "port": port}, server.FORMAT
        )

    def _create(self, data: Path) -> None:
        with atomic(paths.database_password(self.work), 0o600) as scratch:
            scratch.write_text(password := secrets.token_urlsafe(24))
        scratch = data.with_suffix(".part")
        shutil.rmtree(scratch, ignore_errors=True)
        scratch.mkdir(0o700)
        read, write = os.pipe()
        if self.user:
            os.chown(scratch, self.user.pw_uid, self.user.pw_gid)
            os.fchown(read, self.user.pw_uid, self.user.pw_gid)
        os.write(write, password.encode())
        os.close(write)
        options = f"--username={server.USER}", "--pwfile=/dev/stdin", "--auth=scram-sha-256", "--no-locale", "-EUTF8"
        status = self._spawn("initdb", scratch, *options, stdin=read).wait()
        os.close(read)
        if status:
            raise self._failure("initdb failed")
        (scratch / "pg_hba.conf").write_text(f"host all {server.USER} all scram-sha-256\n")
        scratch.rename(data)

    def _spawn(
        self, program: str, data: Path, *options: str, stdin: int = subprocess.DEVNULL
    ) -> subprocess.Popen[bytes]:
        descriptor = os.open(data, os.O_RDONLY)
        identity: dict[str, Any] = {}
        if self.user:  # who reaches the folder through its descriptor, since its parents may be root's alone
            identity = {
                "user": self.user.pw_uid,
                "group": self.user.pw_gid,
                "extra_groups": [],
                "pass_fds": [descriptor],
            }
            data = Path(f"/proc/self/fd/{descriptor}")
        try:
            with self.log.open("a") as log:
                command = [str(self.programs / program), "-D", str(data.absolute()), *options]
                return subprocess.Popen(
                    command, stdin=stdin, stdout=log, stderr=log, cwd="/", preexec_fn=_tie_to_parent, **identity
                )
        except PermissionError as error:
            raise GalpipeError(
                f"{self.programs / program} cannot be run by {UNPRIVILEGED if self.user else 'you'}, and PostgreSQL "
                "never runs as root. Install it in a folder that all can read."
            ) from error
        finally:
            os.close(descriptor)

    def _stop(self) -> None:
        with suppress(OSError):
            os.unlink(paths.database_address(self.work).name, dir_fd=self._descriptor)
        self.process.send_signal(signal.SIGINT)  # a fast shutdown, which waits for no client
        self.process.wait()

    def _failure(self, what: str) -> GalpipeError:
        last_lines = " ".join(self.log.read_text(errors="replace").splitlines()[-3:])
        return GalpipeError(
            f"{what}: {last_lines} (from {self.log}). If {self.folder / 'data'} is damaged or from another version of "
            "PostgreSQL, move it away: the next launch restores the studies from their journal."
        )


def _forget_foreign_process(data: Path) -> None:
    """PostgreSQL will not start while the process in its lock file lives.

    After a crash on another node, or in a copy of the folder, that number is some other process's.
    """
    lock = data / "postmaster.pid"
    with suppress(FileNotFoundError, ValueError, psutil.NoSuchProcess):
        process = psutil.Process(int(lock.read_text().partition("\n")[0]))
        with suppress(psutil.AccessDenied, OSError):
            if data.samefile(process.cwd()):
                return
        lock.unlink()


def _tie_to_parent() -> None:
    """Leave Ctrl-C to the parent, which archives first; and if that is killed, leave no server behind."""
    os.setpgid(0, 0)
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(PR_SET_PDEATHSIG, signal.SIGINT)
