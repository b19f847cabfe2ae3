"""Chunks of galaxies on threads of their own. torch would split each small operation, and wait for its parts."""

import functools
import warnings
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager, nullcontext
from itertools import islice
from typing import Any, TypeVar

import torch

from galpipe.hardware import cores

Chunk = TypeVar("Chunk")
Result = TypeVar("Result")

MOST_THREADS = 8  # more would only queue for Python's lock
LARGE_BLOCK = 30 * 2**20  # bytes


class cached_property(functools.cached_property[Result]):
    """Without Python 3.11's lock, which all of a class's instances share, so that chunks would take turns."""

    def __init__(self, function: Callable[[Any], Result]) -> None:
        super().__init__(function)
        self.lock = nullcontext()


def in_threads(function: Callable[[Chunk], Result], chunks: Sequence[Chunk]) -> Iterator[Result]:
    """`function` of each chunk, in order. Few results are held at a time."""
    allowed = torch.get_num_threads()
    threads = min(allowed, cores(), len(chunks), MOST_THREADS)
    if threads < 2:
        yield from map(function, chunks)
        return
    coming: deque[Future[Result]] = deque()
    try:
        _keep_to_one_core()  # the caller too, while it takes in the results
        with ThreadPoolExecutor(threads, initializer=_start_thread) as pool:
            for chunk in chunks:
                coming.append(pool.submit(function, chunk))
                if len(coming) > 2 * threads:
                    yield coming.popleft().result()
            yield from (result.result() for result in coming)
    finally:
        torch.set_num_threads(allowed)  # which is also what every new thread starts with


@contextmanager
def read_ahead(chunks: Iterator[Chunk]) -> Iterator[Iterator[Chunk]]:
    """The same chunks. The next one is made on a thread while the caller works on this one."""

    def ahead() -> Iterator[Chunk]:
        coming: Future[list[Chunk]] = pool.submit(list, islice(chunks, 1))
        while made := coming.result():
            coming = pool.submit(list, islice(chunks, 1))
            yield made.pop()

    # Threads share the filters for warnings, and two that change them for a while can leave them changed.
    with warnings.catch_warnings(), ThreadPoolExecutor(1) as pool:
        yield ahead()


def _start_thread() -> None:
    _keep_to_one_core()
    # Until glibc has seen so large a block, it returns each chunk's memory to the system, and faults it in again.
    torch.empty(LARGE_BLOCK, dtype=torch.uint8)


def _keep_to_one_core() -> None:
    torch.get_num_threads()  # a thread's first call sets it up, and would undo the next line if it came later
    torch.set_num_threads(1)
