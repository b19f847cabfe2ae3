import os
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("quick", max_examples=40, derandomize=True, deadline=None, database=None)
settings.load_profile("quick")

os.environ["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
for name in ("GALPIPE_RAW", "GALPIPE_WORK", "GALPIPE_STORAGE"):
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
