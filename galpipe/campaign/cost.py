"""A rough cost for a plan, from the speeds in docs/performance.md."""

from galpipe.campaign.plan import StudyPlan
from galpipe.dataset.holdings import simulations
from galpipe.dataset.task import Recipe
from galpipe.nn.recipe import default_settings

# Core-seconds for one galaxy in one epoch of one member, averaged over a search's trials.
TRIAL_SECONDS: dict[Recipe, float] = {"fast": 3.3e-6, "paper": 1.4e-4}
FINAL_SECONDS: dict[Recipe, float] = {"fast": 1.4e-5, "paper": 1.4e-4}


def training_galaxies(study: StudyPlan) -> int:
    return sum(
        dataset.counts[number] for dataset in study.datasets for number in simulations(study.spec, dataset, "train")
    )


def core_hours(study: StudyPlan, trials: int) -> float:
    recipe, settings = study.spec.recipe, default_settings(study.spec)
    per_galaxy = trials * TRIAL_SECONDS[recipe] + study.spec.seeds * settings.members * FINAL_SECONDS[recipe]
    return training_galaxies(study) * settings.epochs * per_galaxy / 3600
