"""The MPI ranks of an ingest: joining them, and sharing work among them."""

import os
import time
import traceback
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, Self, TypeVar

from galpipe.errors import GalpipeError, explain

if TYPE_CHECKING:
    from mpi4py.MPI import Intracomm

POLL_SECONDS = 0.002  # MPI's own waiting spins, which would take a core from a rank that works
INTERRUPTED = 130

Item = TypeVar("Item")
Result = TypeVar("Result")


def launched_ranks() -> int:
    """How many processes mpiexec or srun says that it started along with this one; 0 if neither did."""
    sizes = [int(os.environ.get(name, 0)) for name in ("PMI_SIZE", "OMPI_COMM_WORLD_SIZE")]
    tasks = int(os.environ.get("SLURM_STEP_NUM_TASKS", 0))
    # A step of one task, and the shell of `srun --pty`, are places to start ranks from.
    if tasks > 1 and "SLURM_PTY_PORT" not in os.environ:
        sizes.append(tasks)
    return max(*sizes, "PMIX_RANK" in os.environ and not tasks)


class World:
    """Rank 0 calls `share` at most once, while the others `serve`. Without a communicator it is one process."""

    def __init__(self, communicator: "Intracomm | None" = None) -> None:
        self._communicator: Any = communicator
        self.rank, self.size = (communicator.rank, communicator.size) if communicator else (0, 1)
        self._waiting = range(1, self.size) if self.rank == 0 else range(0)

    @classmethod
    def join(cls) -> Self:
        try:
            from mpi4py import MPI
        except (ImportError, RuntimeError) as error:
            raise GalpipeError(
                "mpi4py finds no MPI library. Load your site's MPI module or `pip install mpich`; "
                "`galpipe ingest --ranks 1` needs neither."
            ) from error
        if MPI.COMM_WORLD.size == 1 < launched_ranks():
            raise GalpipeError(
                f"{launched_ranks()} ranks were started, but they do not share one MPI world: the launcher does not "
                "fit mpi4py's library. Use the mpiexec that came with it, or `srun --mpi=pmi2` for MPICH and "
                "`srun --mpi=pmix` for Open MPI."
            )
        return cls(MPI.COMM_WORLD)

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

    def share(self, function: Callable[[Item], Result], jobs: Sequence[Item]) -> Iterator[tuple[int, Result]]:
        """Each job's index and result, as they come. A failure is raised once every rank has stopped."""
        numbered = list(enumerate(jobs))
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


def _outcomes(function: Callable[[Item], Result], jobs: list[tuple[int, Item]]) -> Iterator[tuple[int, Result] | str]:
    """Numbered results, and then why they ended: "" if all were done."""
    try:
        for index, job in jobs:
            yield index, function(job)
    except (GalpipeError, OSError) as error:
        yield explain(error)
    else:
        yield ""
