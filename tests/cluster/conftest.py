import os

import pytest

from galpipe import paths
from galpipe.cluster.postgres import Postgres, find_programs
from galpipe.errors import GalpipeError
from galpipe.files import read_json
from galpipe.search import server
from tests.cluster.campaigns import queue, until
from tests.conftest import require, run


@pytest.fixture
def postgres():
    try:
        find_programs()
    except GalpipeError:
        require(False, "PostgreSQL's server programs")


@pytest.fixture
def cluster(postgres):
    """The throw-away Slurm, and never a real one."""
    require("GALPIPE_TEST_CLUSTER" in os.environ, "Slurm: run the tests under hpc/test-cluster.sh")
    yield
    run("scancel", "--user=root")
    until(lambda: not queue())


@pytest.fixture
def own_server(postgres, tmp_path):
    """An environment whose GALPIPE_STORAGE names an empty server."""
    home = tmp_path / "own server"
    with Postgres(home):
        address, password = (
            read_json(paths.database_address(home), server.FORMAT),
            paths.database_password(home).read_text(),
        )
        yield os.environ | {"GALPIPE_STORAGE": f"postgresql://galpipe:{password}@127.0.0.1:{address['port']}/postgres"}
