"""`galpipe init` in a folder that has files already."""

import os

import pytest

from galpipe.cluster import init
from galpipe.templates import TEMPLATES, template_files
from tests.conftest import run

pytestmark = pytest.mark.usefixtures("cluster")


@pytest.fixture
def unfitted(tmp_path):
    """galpipe's files as they come."""
    for name in template_files():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text((TEMPLATES / name).read_text())
    return tmp_path


def test_nothing_that_a_user_wrote_is_lost(unfitted):
    site, script = unfitted / "hpc/slurm.toml", unfitted / "slurm/ingest.sh"
    site.write_text(commented := f"# Ask Ada for the account.\n{site.read_text()}")
    script.write_text(edited := script.read_text().replace("--time=120", "--time=77"))
    assert "ingest.sh.~1~" in run("galpipe", "init", unfitted) and "--partition=main" in script.read_text()

    site.write_text(f'setup = ["module load cuda"]\n{site.read_text()}')
    assert "--allow-cpu does not change it" in run("galpipe", "init", unfitted, "--allow-cpu")
    assert "module load cuda" in script.read_text() and "Fitted" not in run("galpipe", "init", unfitted)
    saved = {path.name: path.read_text() for path in unfitted.rglob("*~")}
    assert saved["slurm.toml.~1~"] == commented and saved["ingest.sh.~1~"] == edited and len(saved) == 5


def test_a_new_folder_gets_no_copies_and_scripts_that_can_be_run(tmp_path):
    assert "clone" not in run("galpipe", "init", tmp_path)
    assert not list(tmp_path.rglob("*~")) and os.access(tmp_path / "slurm/ingest.sh", os.X_OK)


def test_in_the_clone_it_says_that_git_will_show_changes(unfitted, monkeypatch):
    monkeypatch.setattr(init, "TEMPLATES", unfitted)
    assert "git will show" in list(init.write_files(unfitted, None, allow_cpu=False))[-1]
