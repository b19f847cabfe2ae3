"""Independent pieces of work, side by side where there are cores."""

import multiprocessing
import os
import signal
import sys
import threading
import warnings
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from typing import Any, TypeVar

from galpipe.errors import GalpipeError
from galpipe.hardware import cores
from galpipe.process import collect_garbage_seldom

Item = TypeVar("Item")
Result = TypeVar("Result")

MOST_PROCESSES = 8  # each may hold a study's galaxies

_inherited: list[Any] = []  # in a child process: the function and its items


def side_by_side(function: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
    """`function` of each item, in order.

    The processes are forked: they start with the libraries loaded, and do not run the user's script again, as spawned
    ones would. Where forking is not safe, the items are taken one after another.
    """
    processes, torch = min(cores(), len(items), MOST_PROCESSES), sys.modules.get("torch")
    can_fork = sys.platform == "linux" and not multiprocessing.current_process().daemon
    if processes < 2 or not can_fork or (torch and torch.cuda.is_initialized()):
        return list(map(function, items))
    pool = ProcessPoolExecutor(processes, multiprocessing.get_context("fork"), _start, (function, items))
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", ".*use of fork", DeprecationWarning)  # pyarrow's idle threads allow it
            return list(pool.map(_run, range(len(items))))
    except BrokenProcessPool as error:
        raise GalpipeError(
            "A process was killed, perhaps for lack of memory. Set OMP_NUM_THREADS=1 to use just one."
        ) from error
    finally:
        pool.shutdown(cancel_futures=True)


def _start(function: Callable[[Any], Any], items: Sequence[Any]) -> None:
    """Keep to one core, leave Ctrl-C to the parent, and end with it if it is killed."""

    def watch() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            os._exit(1)

    _inherited[:] = function, items
    collect_garbage_seldom()
    os.environ["OMP_NUM_THREADS"] = "1"
    if torch := sys.modules.get("torch"):
        torch.set_num_threads(1)
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=watch, daemon=True).start()


def _run(index: int) -> Any:
    function, items = _inherited
    return function(items[index])
