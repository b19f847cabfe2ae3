"""A campaign on galaxies whose answers are known.

Three properties each measure Omega_m with Gaussian noise, and the others know nothing of it. SIMBA's galaxies are
Astrid's with Omega_m raised by OFFSET.
"""

import shutil
from functools import cache

import numpy as np

import galpipe
from galpipe.analysis.evaluate import evaluate
from galpipe.analysis.ranking import rank_studies
from galpipe.campaign.job import JobFile
from galpipe.campaign.plan import Plan
from galpipe.campaign.records import save_job
from galpipe.store.ingest import ingest
from galpipe.store.request import Request
from tests.catalog import trees

NOISE = {"Vmax": 0.03, "Zstar": 0.04, "Mg": 0.06}
WIDTH = sum(noise**-2 for noise in NOISE.values()) ** -0.5  # of the posterior, away from the prior's edges
ZERO_POINTS = (2, -2, 9)
OFFSET = 0.05
GALAXIES = 150

STUDY = {"suites": ["Astrid"], "properties": ["V", "Mg", "Vmax", "Zstar"], "epochs": 8}
TESTS = [{"suite": "IllustrisTNG"}, {"suite": "SIMBA", "simulations": "all"}, {"suite": "Astrid"}]
JOB = {
    "title": "<script>alert(1)</script>",
    "study": [
        STUDY | {"name": "three", "parameters": ["sigma_8", "Omega_m", "A_AGN2"], "tests": TESTS, "epochs": 1},
        STUDY
        | {"name": "one", "tests": [*TESTS, {"z": 1, "simulations": "all"}], "figures": list(range(2, 13))}
        | {"seeds": 2, "check_mass_cut": 2e9},
    ],
}


def exact_posterior(galaxies):
    """The mean and the standard deviation, under the uniform prior."""
    signals = np.log10(galaxies[list(NOISE)].to_numpy(float)) - ZERO_POINTS
    estimate, grid = np.average(signals, axis=1, weights=np.array([*NOISE.values()]) ** -2), np.linspace(0.1, 0.5, 801)
    weights = np.exp(-0.5 * ((grid - estimate[:, None]) / WIDTH) ** 2)
    mean, square = (weights @ grid**power / weights.sum(1) for power in (1, 2))
    return mean, np.sqrt(square - mean**2)


def add_suite(work, suite, numbers, offset=0.0, snapshot=90, z=0.0):
    raw = work / f"raw {suite} {z} {offset}"
    trees.write_table(raw / trees.TABLE.replace("Astrid", suite))
    for number in numbers:
        rng = np.random.default_rng([number, snapshot, len(suite)])
        columns = trees.subhalos(rng, GALAXIES) | {"Mstar": 10 ** rng.uniform(9, 10, GALAXIES)}
        for (name, noise), zero_point in zip(NOISE.items(), ZERO_POINTS, strict=True):
            columns[name] = 10 ** rng.normal(zero_point + trees.omega_m(number) + offset, noise, GALAXIES)
        path = raw / trees.SET.replace("Astrid", suite) / f"LH_{number}" / f"groups_{snapshot:03d}.hdf5"
        trees.write_catalog(path, columns, trees.omega_m(number), z)
    ingest(Request(raw, work), notify=lambda line: None)


@cache
def finished_campaign(folder):
    work = folder / "planted work"
    add_suite(work, "Astrid", range(200))
    add_suite(work, "Astrid", range(60), snapshot=61, z=1.0)
    add_suite(work, "SIMBA", range(40, 140, 5), OFFSET)
    plan = trained(work, JOB)
    evaluate(plan)
    rank_studies(plan)
    return work


def trained(work, job):
    """The job as a launch would leave it, but without a search."""
    save_job(work, JobFile.parse(job, "job"), "tests")
    plan = Plan.of_last_launch(work)
    for study in plan.studies:
        options = study.spec.task.model_dump(exclude={"suites", "seed"})
        for seed, path in enumerate(study.model_paths):
            galpipe.train(work, study.spec.suites[0], seed=seed, **options).save(path)
    return plan


def copy_of(work, tmp_path):
    return shutil.copytree(work, tmp_path / "work [copy]", ignore=shutil.ignore_patterns("raw *"))
