import os
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from galpipe import paths
from galpipe.cluster.postgres import Postgres, find_programs
from galpipe.errors import GalpipeError
from galpipe.files import read_json
from galpipe.search import server
from tests.cluster.campaigns import Faults, Project, queue, until
from tests.cluster.own_cluster import AT_ONCE, CATALOGS, CLUSTER, run_beside_own_cluster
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


@pytest.fixture(scope="session")
def catalogs(request, tmp_path_factory):
    """A raw tree that holds only Astrid at z = 0."""
    if CATALOGS in os.environ:
        return Path(os.environ[CATALOGS])
    others = shutil.ignore_patterns("IllustrisTNG", "SIMBA", "Magneticum", "groups_0[0-8]?.hdf5")
    raw = tmp_path_factory.mktemp("astrid") / "raw"
    return shutil.copytree(request.getfixturevalue("small_raw"), raw, ignore=others)


@pytest.fixture
def project(cluster, catalogs, tmp_path):
    return Project(tmp_path / "my project", catalogs)


@pytest.fixture
def faults(tmp_path_factory):
    return Faults(tmp_path_factory.mktemp("faults"))


@pytest.fixture(scope="module")
def own_cluster_runs(request, catalogs, tmp_path_factory):
    """Starts those of the module's selected tests that are marked `under`, several at a time."""
    require(subprocess.call([CLUSTER, "--check"]) == 0, "what hpc/test-cluster.sh needs")
    tests = [test for test in request.node.session.items if test.path == request.path]
    with ThreadPoolExecutor(AT_ONCE) as pool:
        yield {
            test.nodeid: pool.submit(run_beside_own_cluster, test, catalogs, tmp_path_factory.mktemp("cluster"))
            for test in tests
            if hasattr(test.function, "policies")
        }
        pool.shutdown(cancel_futures=True)
