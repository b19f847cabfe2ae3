"""What a whole process of galpipe's does around its work. The Python interface does none of this."""

import atexit
import gc
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from galpipe.errors import GalpipeError, explain

OBJECTS_BETWEEN_COLLECTIONS = 100_000  # Python's own 700 would spend a tenth of a start-up, or of a figure, collecting


def collect_garbage_seldom() -> None:
    gc.set_threshold(OBJECTS_BETWEEN_COLLECTIONS)
    atexit.register(gc.freeze)  # or else Python's shutdown searches every library's objects, several times


@contextmanager
def as_command() -> Iterator[None]:
    """A fault in the input or the environment ends the process with one message, and status 1."""
    collect_garbage_seldom()
    try:
        yield
    except (GalpipeError, OSError) as error:
        sys.exit(f"error: {explain(error)}")
