"""A rough cost for a plan, from the speeds in docs/performance.md."""

from galpipe.model.selection import simulations
from galpipe.model.settings import default_settings
from galpipe.model.task import Recipe
from galpipe.search.plan import Study

# Core-seconds for one galaxy in one epoch of one member, averaged over a search's trials.
TRIAL_SECONDS: dict[Recipe, float] = {"fast": 3.3e-6, "paper": 1.4e-4}
FINAL_SECONDS: dict[Recipe, float] = {"fast": 1.4e-5, "paper": 1.4e-4}


def training_galaxies(study: Study) -> int:
    return sum(sample.counts[number] for sample in study.samples for number in simulations(study.spec, sample, "train"))


def core_hours(study: Study, trials: int) -> float:
    recipe, settings = study.spec.recipe, default_settings(study.spec)
    per_galaxy = trials * TRIAL_SECONDS[recipe] + study.spec.seeds * settings.members * FINAL_SECONDS[recipe]
    return training_galaxies(study) * settings.epochs * per_galaxy / 3600
