"""What a study's models were built from, so that a longer search rebuilds them only for a new best trial."""

from typing import Any

from galpipe.campaign.plan import StudyPlan
from galpipe.files import read_json, write_json

FORMAT = 1


def is_built(study: StudyPlan, point: dict[str, Any]) -> bool:
    record = study.folder / "built.json"
    return all(path.exists() for path in [record, *study.model_paths]) and read_json(record, FORMAT)["point"] == point


def mark_built(study: StudyPlan, point: dict[str, Any]) -> None:
    write_json(study.folder / "built.json", {"point": point}, FORMAT)
    study.publish()
