import os
import sys

import pytest

from tests.conftest import run

SCRIPT = """
import os, torch
from galpipe import GalpipeError, parallel

print("started")
parallel.cores = lambda: 2
torch.set_num_threads(2)
torch.ones(500, 500) @ torch.ones(500, 500)  # so that the parent has used its threads
found = parallel.side_by_side(lambda n: ((torch.ones(n, n) @ torch.ones(n, n)).max().item(), os.getpid()), [500, 300])
print([value for value, _ in found], os.getpid() in [process for _, process in found])

def refuse(item):
    raise GalpipeError("refused")

for work in (refuse, os._exit):
    try:
        parallel.side_by_side(work, [1, 2])
    except GalpipeError as error:
        print(str(error)[:20])
"""


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="only Linux forks")
def test_a_plain_script_runs_once_and_gets_results_and_errors_from_other_processes(tmp_path):
    (tmp_path / "script.py").write_text(SCRIPT)
    printed = run(sys.executable, tmp_path / "script.py", env=os.environ | {"CUDA_VISIBLE_DEVICES": ""})
    assert printed.splitlines() == ["started", "[500.0, 300.0] False", "refused", "A process was killed"]
