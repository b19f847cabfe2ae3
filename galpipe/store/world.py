"""The MPI ranks of an ingest: joining them, and sharing work among them."""

import os
import re
import signal
import sys
import threading
import time
import traceback
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, Self, TypeVar

from galpipe.errors import GalpipeError, explain

if TYPE_CHECKING:
    from mpi4py.MPI import Intracomm

POLL_SECONDS = 0.002  # MPI's own waiting spins, which would take a core from a rank that works
INTERRUPTED = 130
JOIN_SECONDS = 300  # on a loaded shared file system, ranks can take minutes to load Python

Item = TypeVar("Item")
Result = TypeVar("Result")


def launched_ranks() -> int:
    """How many processes mpiexec or srun says that it started along with this one; 0 if neither did."""
    by_mpiexec = {"MPI_LOCALNRANKS", "OMPI_COMM_WORLD_SIZE"} & os.environ.keys()
    if _typed_in_a_job() and not by_mpiexec:
        return 0
    sizes = [int(os.environ.get(name, 0)) for name in ("PMI_SIZE", "OMPI_COMM_WORLD_SIZE")]
    tasks = int(os.environ.get("SLURM_STEP_NUM_TASKS", 0))
    if tasks > 1 and not by_mpiexec:  # a step of one task is a place to start ranks from
        sizes.append(tasks)
    return max(*sizes, "PMIX_RANK" in os.environ and not tasks)


def _typed_in_a_job() -> bool:
    """Whether this was started from the shell of `srun --pty`, which has a rank's variables and no fellow ranks.

    Such a shell gives each command a process group of its own, while a task shares its group with what it runs.
    """
    if "SLURM_PTY_PORT" not in os.environ:
        return False
    try:
        return os.getpgid(int(os.environ["SLURM_TASK_PID"])) != os.getpgrp()
    except (KeyError, OSError):
        return True


def load_mpi() -> Any:
    """mpi4py's MPI module, with MPI not yet started."""
    import mpi4py

    mpi4py.rc(initialize=False, finalize=True)
    try:
        from mpi4py import MPI
    except (ImportError, RuntimeError) as error:
        raise GalpipeError(
            "mpi4py finds no MPI library. Load your site's MPI module, on Slurm with a setup line in the site file; "
            "or `pip install mpich`. `galpipe ingest --ranks 1` needs neither."
        ) from error
    return MPI


def _prefer_short_addresses(library: str) -> None:
    """Under srun, choose OFI in an MPICH that has UCX too, as PyPI's does.

    Slurm's PMI cuts a message at 1,024 bytes. A UCX address is sometimes longer, and the ranks then abort.
    """
    device = re.search(r"MPICH Device:(.*)", library)
    if "SLURM_STEP_ID" in os.environ and device and "ucx" in device[1] and "ofi" in device[1]:
        os.environ.setdefault("MPIR_CVAR_CH4_NETMOD", "ofi")


@contextmanager
def _deadline_for_joining() -> Iterator[None]:
    """MPI's start-up waits for every rank without end, and Python cannot interrupt it."""

    def give_up() -> None:
        print(
            f"error: The other ranks did not join within {JOIN_SECONDS} s. Start galpipe on every task, or on none: "
            "`galpipe ingest` starts ranks by itself where the variables PMI_* are unset.",
            file=sys.stderr,
            flush=True,
        )
        os._exit(1)

    timer = threading.Timer(JOIN_SECONDS, give_up)
    handlers = {number: signal.signal(number, signal.SIG_DFL) for number in (signal.SIGINT, signal.SIGTERM)}
    timer.start()
    try:
        yield
    finally:
        timer.cancel()
        for number, handler in handlers.items():
            signal.signal(number, handler)


class World:
    """Rank 0 calls `share` at most once, while the others `serve`. Without a communicator it is one process."""

    def __init__(self, communicator: "Intracomm | None" = None) -> None:
        self._communicator: Any = communicator
        self.rank, self.size = (communicator.rank, communicator.size) if communicator else (0, 1)
        self._waiting = range(1, self.size) if self.rank == 0 else range(0)

    @classmethod
    def join(cls) -> Self:
        mpi = load_mpi()
        _prefer_short_addresses(mpi.Get_library_version())
        with _deadline_for_joining():
            if not mpi.Is_initialized():
                mpi.Init_thread()
        if mpi.COMM_WORLD.size == 1 < launched_ranks():
            raise GalpipeError(
                f"{launched_ranks()} ranks were started, but they do not share one MPI world: the launcher does not "
                "fit mpi4py's library. Use the mpiexec that came with it, or `srun --mpi=pmi2` for MPICH and "
                "`srun --mpi=pmix` for Open MPI."
            )
        return cls(mpi.COMM_WORLD)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: BaseException | None, trace: object) -> None:
        """No rank may leave while another waits for it."""
        if self.size > 1 and error and not isinstance(error, GalpipeError | OSError):
            if isinstance(error, KeyboardInterrupt):
                os._exit(INTERRUPTED)  # the launcher signals every rank, and MPI's shutdown would wait for them
            traceback.print_exception(error)
            self._communicator.Abort(2)
        for rank in self._waiting:
            self._communicator.send(None, rank)

    def share(self, function: Callable[[Item], Result], items: Sequence[Item]) -> Iterator[tuple[int, Result]]:
        """Each item's index and result, as they come. A failure is raised once every rank has stopped."""
        numbered = list(enumerate(items))
        for rank in self._waiting:
            self._communicator.send((function, numbered[rank :: self.size]), rank)
        working, self._waiting = self.size, range(0)
        own, failure = _outcomes(function, numbered[:: self.size]), None
        while working:
            arrived = self.size > 1 and self._communicator.iprobe()
            match self._communicator.recv() if arrived else next(own, None):
                case (index, result):
                    yield index, result
                case str(message):
                    working, failure = working - 1, failure or message
                case None:
                    time.sleep(POLL_SECONDS)
        if failure:
            raise GalpipeError(f"{failure} The earlier store is intact, and the same command goes on from here.")

    def serve(self) -> None:
        while not self._communicator.iprobe(0):
            time.sleep(POLL_SECONDS)
        if work := self._communicator.recv(source=0):
            sent = [self._communicator.isend(outcome, 0) for outcome in _outcomes(*work)]
            for request in sent:
                while not request.Test():
                    time.sleep(POLL_SECONDS)


def _outcomes(function: Callable[[Item], Result], items: list[tuple[int, Item]]) -> Iterator[tuple[int, Result] | str]:
    """Numbered results, and then why they ended: "" if all were done."""
    try:
        for index, item in items:
            yield index, function(item)
    except (GalpipeError, OSError) as error:
        yield explain(error)
    else:
        yield ""
