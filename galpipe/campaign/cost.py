"""A rough cost for a plan, from the speeds in docs/performance.md."""

from galpipe.campaign.study import StudyPlan

# Core-seconds for one galaxy in one epoch of one member, averaged over a search's trials.
TRIAL_SECONDS = {"fast": 3.3e-6, "paper": 1.4e-4}
FINAL_SECONDS = {"fast": 1.4e-5, "paper": 1.4e-4}


def training_galaxies(study: StudyPlan) -> int:
    return sum(
        dataset.counts[number] for dataset in study.datasets for number in study.scope.simulations(dataset, "train")
    )


def core_hours(study: StudyPlan, trials: int) -> float:
    recipe, settings = study.spec.recipe, study.spec.settings
    per_galaxy = trials * TRIAL_SECONDS[recipe] + study.spec.seeds * settings.members * FINAL_SECONDS[recipe]
    return training_galaxies(study) * settings.epochs * per_galaxy / 3600
