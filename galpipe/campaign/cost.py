"""A rough cost for a plan, from the speeds in docs/performance.md."""

from galpipe.campaign.job import StudySpec
from galpipe.campaign.study import StudyPlan

# Core-seconds for one galaxy in one epoch of one member, averaged over a search's trials.
# The fast recipe's are for each epoch of its defaults, which a search lengthens about threefold.
TRIAL_SECONDS = {"fast": 6.5e-6, "paper": 1.4e-4}
FINAL_SECONDS = {"fast": 5e-5, "paper": 1.4e-4}

TYPICAL_GALAXIES = 900_000  # to train on, in a CAMELS suite
CORES_PER_GPU = 20  # an assumption, not a measurement
WORTHWHILE_MINUTES = 10


def training_galaxies(study: StudyPlan) -> int:
    return sum(
        dataset.counts[number] for dataset in study.datasets for number in study.scope.simulations(dataset, "train")
    )


def core_hours(study: StudyPlan, trials: int) -> float:
    return _core_hours(study.spec, training_galaxies(study), trials)


def typical_core_hours(spec: StudySpec, trials: int) -> float:
    """Before the ingest has counted the galaxies."""
    return _core_hours(spec, TYPICAL_GALAXIES * len(spec.suites), trials)


def busy_workers(hours: float, cpus: int, has_gpu: bool) -> int:
    """How many workers these core-hours would keep busy for long enough to be worth their place in a queue."""
    minutes = 60 * hours / (CORES_PER_GPU if has_gpu else cpus)
    return max(1, int(minutes / WORTHWHILE_MINUTES))


def _core_hours(spec: StudySpec, galaxies: int, trials: int) -> float:
    recipe, settings = spec.recipe, spec.settings
    per_galaxy = trials * TRIAL_SECONDS[recipe] + spec.seeds * settings.members * FINAL_SECONDS[recipe]
    return galaxies * settings.epochs * per_galaxy / 3600
