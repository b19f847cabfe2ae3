"""Tests that need a cluster of their own, as for a policy. Each runs in a second pytest, beside that cluster."""

import os
import subprocess
import sys

import pytest

from tests.cluster.campaigns import ROOT

CLUSTER = ROOT / "hpc/test-cluster.sh"
CATALOGS = "GALPIPE_TEST_CATALOGS"  # set for the second pytest alone
AT_ONCE = 4  # they spend much of their time waiting for Slurm


def under(*policies):
    def decorate(test):
        if CATALOGS in os.environ:
            return test

        def await_result(request, own_cluster_runs):
            done = own_cluster_runs[request.node.nodeid].result()
            assert done.returncode == 0, done.stdout
            if "1 passed" not in done.stdout:
                pytest.skip(done.stdout)

        await_result.policies = policies
        return await_result

    return decorate


def run_beside_own_cluster(test, catalogs, folder):
    """Without accounting, unless a policy needs it."""
    options = ["--no-accounting", *(word for name in test.function.policies for word in ("--policy", name))]
    inner = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", f"--basetemp={folder}", test.nodeid]
    environment = os.environ | {CATALOGS: str(catalogs), "OMP_NUM_THREADS": "1"}
    output = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    return subprocess.run([CLUSTER, *options, *inner], cwd=ROOT, env=environment, stdin=subprocess.DEVNULL, **output)
