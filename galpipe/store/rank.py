"""`python -m galpipe.store.rank REQUEST`: one of the MPI ranks that `galpipe ingest` starts.

The request comes as JSON, since loading the command line's parser again would take a fifth of a second.
"""

import signal
import sys

from galpipe.process import as_command
from galpipe.store.request import Request
from galpipe.store.start import ingest_here
from galpipe.store.world import INTERRUPTED

if __name__ == "__main__":
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that a half-written shard is removed
    try:
        with as_command():
            ingest_here(Request.from_json(sys.argv[1]))
    except KeyboardInterrupt:
        sys.exit(INTERRUPTED)
