import re
from pathlib import Path

import pytest

from galpipe.campaign.job import JobFile, StudySpec

ROOT = Path(__file__).parent.parent
PAPER = JobFile.read(ROOT / "jobs" / "paper.toml")


def test_the_papers_job_feeds_all_twelve_figures():
    assert {number for study in PAPER.studies for number in study.figures} == set(range(1, 13))
    assert {(study.recipe, study.set) for study in PAPER.studies} == {("fast", "LH")}


@pytest.mark.parametrize(("name", "recipe"), [("paper-exact", "paper"), ("demo", "fast")])
def test_its_variants_run_the_same_experiments(name, recipe):
    for study, original in zip(JobFile.read(ROOT / "jobs" / f"{name}.toml").studies, PAPER.studies, strict=True):
        assert study == original.model_copy(update={"recipe": recipe, "epochs": study.epochs})


def test_sb7_is_given_omega_b():
    studies = JobFile.read(ROOT / "jobs" / "astrid-sb7.toml").studies
    assert [(len(study.parameters), study.given) for study in studies] == [(6, ("Omega_b",)), (1, ("Omega_b",))]


def test_every_observable_has_an_error():
    (study,) = JobFile.read(ROOT / "jobs" / "observable.toml").studies
    assert set(study.errors) == set(study.properties) > set(study.floors)


def test_the_manual_has_every_key_and_a_valid_example(tmp_path):
    manual = "".join((ROOT / "docs" / page).read_text(encoding="utf-8") for page in ("jobs.md", "training.md"))
    assert [key for key in StudySpec.model_fields if f"`{key}`" not in manual] == []
    (tmp_path / "job.toml").write_text(re.search(r"```toml\n(.*?)```", manual, re.DOTALL)[1])
    assert JobFile.read(tmp_path / "job.toml").studies[0].set == "LH"
