import shutil

import pytest

from galpipe import GalpipeError
from galpipe.campaign.job import JobFile
from galpipe.campaign.plan import Plan
from galpipe.catalog.layout import table_path
from galpipe.dataset.task import Task
from galpipe.store.ingest import ingest
from galpipe.store.request import Request
from galpipe.templates import TEMPLATES

STUDY = '[[study]]\nname = "a"\nsuites = ["Astrid"]\n'


def plan(work, **settings):
    return Plan.make(work, JobFile.parse({"study": [{"name": "a", "suites": ["Astrid"]} | settings]}, "job"))


def key(work, **settings):
    return plan(work, **settings).studies[0].key


def test_the_paper_runs_on_what_is_there_and_says_what_is_not(small_store):
    plan = Plan.make(small_store, JobFile.read(TEMPLATES / "jobs/paper.toml"))
    assert [study.name for study in plan.studies] == ["astrid-six", "simba", "astrid", "astrid-z1", "simba+astrid"]
    assert [test.dataset.label for test in plan.studies[2].tests] == ["SIMBA LH z=0", "Astrid LH z=0", "Astrid LH z=1"]
    assert any("Magneticum" in line for line in plan.left_out) and any("astrid-z3" in line for line in plan.left_out)


def test_a_study_is_named_by_just_what_it_uses(work, small_raw, tmp_path):
    before, narrow = key(work), key(work, split="0-19,20-24,25-39")
    ingest(Request(small_raw, work, ["IllustrisTNG"], (), [0]))
    ingest(Request(small_raw, work, ["Astrid"], (), [0], mass_cut=2e8))
    assert key(work, mass_cut=5e8, set="LH", figures=[2], tests=[{"suite": "SIMBA"}]) == before
    changes = [{}, {"seed": 1}, {"recipe": "paper"}, {"epochs": 1}, {"errors": {"Vmax": 0.1}}, {"balance": True}]
    assert len({before, *(key(work, **change) for change in changes)}) == 1 + len(changes)
    fewer = shutil.copytree(small_raw, tmp_path / "fewer", ignore=shutil.ignore_patterns("LH_3?"))
    ingest(Request(fewer, work, ["Astrid"], (), [0], mass_cut=5e8, prune=True))
    assert key(work) != before and key(work, split="0-19,20-24,25-39") == narrow


def test_a_job_saved_on_windows_is_the_same_job(tmp_path):
    (tmp_path / "clean.toml").write_text(STUDY)
    (tmp_path / "windows.toml").write_bytes(f"\n{STUDY}\n".replace("\n", "\r\n").encode("utf-8-sig"))
    assert JobFile.read(tmp_path / "windows.toml") == JobFile.read(tmp_path / "clean.toml")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (STUDY + "recipie = 'fast'", "study #1: unknown key 'recipie'; the valid keys are .*recipe"),
        (STUDY + "recipe = 'slow'", "'fast' or 'paper'"),
        (STUDY + "z = 0,5", "not valid TOML"),
        (STUDY + "errors = {Colour = 9}", "errors Colour"),
        (STUDY + "given = ['Omega_m']", "named twice"),
        (STUDY + "select = 'SFR>>0'", "not a condition"),
        (STUDY + "search = {width = [64, 32]}", "runs backwards"),
        (STUDY + "search = {colour = [1, 2]}", "cannot vary 'colour'"),
        ("extends = 'job.toml'", "extends itself"),
        (STUDY + STUDY, "two studies are named"),
        (STUDY.replace('"a"', '"../a"'), "name"),
        (STUDY.replace("[[study]]", "[study]"), r"\[\[study\]\]"),
        ("a = " + "[" * 5000, "not valid TOML"),
        ("#" * 2_000_000, "limit"),
        ("", "study"),
    ],
    ids=lambda text: text[-20:],
)
def test_a_bad_job_file_is_explained(tmp_path, text, message):
    (tmp_path / "job.toml").write_text(text)
    with pytest.raises(GalpipeError, match=rf"job\.toml.*{message}"):
        JobFile.read(tmp_path / "job.toml")


def test_every_field_of_a_task_changes_what_is_built(small_store):
    changes = {
        "suites": ["SIMBA"],
        "z": 1,
        "parameters": ["sigma_8"],
        "given": ["sigma_8"],
        "properties": ["Mstar"],
        "select": "SFR>0",
        "mass_cut": 1e9,
        "errors": {"Vmax": 0.1},
        "floors": {"SFR": 0.1},
        "systematics": {"Mstar": 0.3},
        "balance": True,
        "split": "0-19,20-24,25-39",
        "split_seed": 1,
        "recipe": "paper",
        "seed": 1,
        "jitter": 1,
        "flexibility": 0,
        **{"epochs": 1, "width": 8, "depth": 1, "members": 2, "learning_rate": 0.1, "weight_decay": 0, "dropout": 0.1},
    }
    assert {*changes, "set", "like", "survey"} == set(Task.model_fields)
    studies = [plan(small_store, **dict(change)).studies[0] for change in [[], *([pair] for pair in changes.items())]]
    assert len({(study.key, study.final_digest) for study in studies}) == len(studies)


def test_a_corrected_parameter_table_makes_a_new_study(small_raw, tmp_path):
    raw = shutil.copytree(small_raw, tmp_path / "raw", ignore=shutil.ignore_patterns("SIMBA", "IllustrisTNG", "Magn*"))
    ingest(Request(raw, tmp_path, ["Astrid"], (), [0]))
    before, table = key(tmp_path), raw / table_path("Astrid", "LH")
    header, *rows = table.read_text().splitlines()
    table.write_text("\n".join([f"{header} Omega_b", *(f"{row} 0.03" for row in rows)]))
    ingest(Request(raw, tmp_path, ["Astrid"], (), [0]))
    assert plan(tmp_path).studies[0].scope.fixed["Omega_b"] == 0.03 and key(tmp_path) != before


def test_extends_can_be_chained(tmp_path):
    (tmp_path / "mine.toml").write_text('extends = "paper-exact.toml"\n[defaults]\nepochs = 5\n')
    studies = JobFile.read(tmp_path / "mine.toml").studies
    assert len(studies) == 10 and {(study.recipe, study.epochs, study.set) for study in studies} == {("paper", 5, "LH")}


def test_a_fixed_setting_leaves_the_search_and_a_range_replaces_the_recipes(small_store):
    space = plan(small_store, jitter=4, search={"depth": [1, 2]}).studies[0].spec.space
    assert list(space) == ["epochs", "flexibility", "weight_decay", "depth"] and space["depth"][:2] == (1, 2)
