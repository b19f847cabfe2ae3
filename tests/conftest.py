import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("quick", max_examples=40, derandomize=True, deadline=None, database=None)
settings.load_profile("quick")

# A suite that was started in the background ignores Ctrl-C, and so would every command that it tests.
signal.signal(signal.SIGINT, signal.default_int_handler)
os.environ["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
for name in ("GALPIPE_RAW", "GALPIPE_WORK", "GALPIPE_SITE", "GALPIPE_STORAGE"):
    os.environ.pop(name, None)


def require(present, what):
    """Skip a test whose real part is missing, except in CI, where every part must be there."""
    if not present:
        (pytest.fail if os.environ.get("GALPIPE_TEST_ALL") else pytest.skip)(f"needs {what}")


def run(*command, status=0, **options):
    """Run a command as a user would, and return all that it printed."""
    done = subprocess.run(
        list(map(str, command)), text=True, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, timeout=900, **options
    )
    assert done.returncode == status, done.stdout
    assert "Traceback" not in done.stdout, done.stdout
    return done.stdout


@pytest.fixture(scope="session")
def real_data():
    require("GALPIPE_TEST_DATA" in os.environ, "GALPIPE_TEST_DATA, the folder of real galaxies")
    return Path(os.environ["GALPIPE_TEST_DATA"])


@pytest.fixture(scope="session")
def small_raw(tmp_path_factory):
    """Synthetic catalogs of 40 simulations a suite."""
    from galpipe.catalog.mock import write_mock

    raw = tmp_path_factory.mktemp("small") / "raw"
    write_mock(raw, 40)
    return raw


@pytest.fixture(scope="session")
def small_store(small_raw):
    """Astrid at z = 0 and 1, and SIMBA at z = 0. Tests that write take `work`, a copy."""
    from galpipe.store.ingest import ingest
    from galpipe.store.request import Request

    ingest(Request(small_raw, small_raw.with_name("work"), ["Astrid"], (), [0, 1]))
    ingest(Request(small_raw, small_raw.with_name("work"), ["SIMBA"], (), [0]))
    return small_raw.with_name("work")


@pytest.fixture
def work(small_store, tmp_path):
    return shutil.copytree(small_store, tmp_path / "a work's folder")
