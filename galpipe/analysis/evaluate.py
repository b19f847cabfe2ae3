"""Score each model of a campaign on its tests, and write the result tables."""

import hashlib

from galpipe import __version__
from galpipe.analysis.earlier import set_aside_other_job
from galpipe.analysis.evaluation import Evaluation, Stale
from galpipe.analysis.ranking import ranking_key
from galpipe.analysis.results import write_record
from galpipe.campaign.job import RANKING_FIGURE
from galpipe.campaign.plan import Plan
from galpipe.campaign.study import StudyPlan
from galpipe.errors import GalpipeError
from galpipe.files import fingerprint
from galpipe.parallel import side_by_side
from galpipe.search.history import history

METHOD = 4  # raised when scoring changes, so that stored results are made again


def evaluate(plan: Plan) -> None:
    """Bring WORK/results up to date for the models that exist."""
    ready = [study for study in plan.studies if study.model_paths[0].exists()]
    if not ready:
        raise GalpipeError(f"No study in {plan.work} has a model yet. Run `python -m galpipe.launch` to its end.")
    set_aside_other_job(plan)
    if stale := [due for due in map(_stale, ready) if due]:
        from galpipe.analysis.study_scores import score_study  # with torch, which a mere redraw does without

        stale.sort(key=lambda due: -len(due.study.tests))  # so that no long one starts last
        side_by_side(score_study, stale)
    untrained = [
        f"The study {study.name} has no model for the present galaxies. A launch trains it."
        for study in plan.studies
        if study not in ready
    ]
    write_record(plan.work, plan.job.title, plan.left_out + untrained, [study.name for study in ready])


def _stale(study: StudyPlan) -> Stale | None:
    """None if its stored results are current."""
    spec, trials = study.spec, history(study)
    paths = [path for path in study.model_paths if path.exists()]
    data = {dataset.label: dataset.checksum for dataset in (*study.datasets, *(test.dataset for test in study.tests))}
    ranking = _ranking(study) if RANKING_FIGURE in spec.figures else None
    models = [hashlib.sha256(path.read_bytes()).hexdigest() for path in paths]
    made_from = fingerprint(__version__, METHOD, spec.model_dump(mode="json"), data, models, ranking, trials.to_json())
    if Evaluation.is_current(Evaluation.folder_of(study.work, study.name), made_from):
        return None
    return Stale(study, made_from, paths, data, ranking, trials)


def _ranking(study: StudyPlan) -> str | None:
    """A launch of format 1 named its ranking in another way, and only its results say how."""
    folder = Evaluation.folder_of(study.work, study.name)
    if study.recorded_key and (folder / "study.json").exists():
        return Evaluation.read(folder).ranking
    return ranking_key(study.scope)
