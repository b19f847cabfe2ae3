"""Site files, Slurm's limits and Slurm's logs, without a cluster."""

import pytest

from galpipe.cluster import requirements, scripts
from galpipe.cluster.fit import UNFITTED
from galpipe.cluster.limits import Limit, Limits
from galpipe.cluster.outcome import explain_log
from galpipe.cluster.site import Site
from galpipe.cluster.slurm import Slurm
from galpipe.errors import GalpipeError
from galpipe.schema import read_toml
from tests.cluster.campaigns import ROOT
from tests.conftest import run


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("partiton = 'x'", "unknown key 'partiton'; the valid keys are executor, storage, partition"),
        ('partition = "x\\n#SBATCH --exclusive"', "partition"),
        ("storage = 'journal'", "not safe across nodes"),
        ("cluster = 'a,b'", "runs on one cluster"),
        ("[workers]\ncount = 0", "workers count"),
        ("[database]\naddress = 'a b'", "database address"),
    ],
)
def test_a_bad_site_file_is_explained(tmp_path, text, message):
    (tmp_path / "site.toml").write_text(text)
    with pytest.raises(GalpipeError, match=rf"site\.toml.*{message}"):
        Site.read(tmp_path / "site.toml")


def test_init_knows_the_site_file_that_comes_with_galpipe_as_unedited():
    assert read_toml(ROOT / "hpc/slurm.toml") == UNFITTED


def test_a_renewed_script_keeps_the_users_lines_and_text_stays_text(tmp_path):
    script = tmp_path / "ingest.sh"
    text = (ROOT / "slurm/ingest.sh").read_text().replace("# >>>", "#SBATCH --mail-type=END\n# >>>")
    for account in ("first", "a; touch $(b)"):
        text = scripts.fitted(text, "ingest", Site(account=account, setup=["echo loading"], python="echo exit 7 #"))
    script.write_text(text)
    assert "--mail-type=END" in text and "#SBATCH --account='a; touch $(b)'" in text and "first" not in text
    assert run("bash", script, status=7) == "loading\n"


def test_setup_lines_that_hang_are_explained(monkeypatch):
    monkeypatch.setattr(requirements, "SHELL_SECONDS", 0.1)
    with pytest.raises(GalpipeError, match=r"did not start.*Check setup"):
        requirements.find_postgres(Site(setup=["exec sleep 600"]))


def test_the_first_holder_of_a_limit_decides_it_as_in_slurm():
    partitions = {"gpu": {"QoS": "shared", "MaxTime": "1-00:00:00"}, "cpu": {"MaxTime": "30:00"}}
    association = {"Account": "astro", "Partition": "", "QOS": "normal,debug", "MaxJobs": "9", "MaxWall": "02:00:00"}
    qos = {
        "shared": {"Name": "shared", "MaxJobsPU": "4", "MaxTRES": "gres/gpu=2,mem=1G"},
        "debug": {"Name": "debug", "Flags": "OverPartQOS", "MaxJobsPU": "1", "MaxWall": "00:10:00"},
    }
    limits = Limits(Slurm(), 1000, partitions, [association], qos, enforced=True)
    assert limits.rules("gpu").running == Limit(4, "the QOS shared") and limits.rules("gpu").most["mem"].value == 1024
    assert limits.rules("gpu").minutes == Limit(120, "the account astro")
    assert limits.rules("gpu", qos="debug").running == Limit(1, "the QOS debug")
    assert limits.rules("cpu").minutes == Limit(30, "the partition cpu") and limits.rules("cpu").running.value == 9


START = "submitit INFO (2027-01-04 12:57:07,616) - Starting with JobEnvironment(job_id=21)\n"
SRUN = "srun: forcing job termination\nsrun: got SIGCONT\nsrun: error: n1: task 0: Terminated\n"


@pytest.mark.parametrize(
    ("log", "cause"),
    [
        (f"{START}slurmstepd: error: Detected 1 oom-kill event(s) in StepId=21.0.\n{SRUN}", "raise memory_gb"),
        (f"{START}error: *** JOB 21 ON n1 CANCELLED AT 2027-01-04T13:11:47 DUE TO TIME LIMIT ***\n{SRUN}", "minutes"),
        (f"{START}error: *** JOB 21 ON n1 CANCELLED AT 2027-01-04T13:11:47 ***\n{SRUN}", "was cancelled"),
        (f"*** JOB 21 ON n1 CANCELLED AT 2027-01-04T13:11:47 DUE TO PREEMPTION ***\n{START}Bus error\n", "Bus error"),
        (f"{START}Training on cpu\nsrun: error: n1: task 0: Killed\n{SRUN}", "cpu / srun: error: n1: task 0: K"),
        (
            "error: No data.\nAbort(1)\n*** STEP 2.0 ON n1 CANCELLED AT 13:11:47 ***\n",
            '"No data."',
        ),
        ("python: error while loading shared libraries: libffi.so.8\n", "libffi.so.8"),
    ],
)
def test_a_failures_cause_comes_from_its_log(log, cause, tmp_path):
    (tmp_path / "log").write_text(log)
    assert cause in explain_log(tmp_path / "log")
