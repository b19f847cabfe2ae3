"""Finding the studies of format 1, whose names end in another digest."""

import json
from pathlib import Path
from typing import TYPE_CHECKING

from galpipe import paths
from galpipe.campaign.job import StudySpec
from galpipe.campaign.progress import Tally
from galpipe.campaign.records import owner
from galpipe.files import fingerprint

if TYPE_CHECKING:
    from galpipe.dataset.galaxies import TrainingData

DIGESTED = {"parameters", "given", "properties", "recipe", "balance", "floors", "seed"}


def keys_of_last_launch(work: Path) -> dict[str, str]:
    """By each study's name, if that launch wrote format 1. Its trials and models serve until the next launch."""
    if json.loads(paths.job_record(work).read_bytes())["format"] > 1:
        return {}
    return {name: tally.name for name, tally in Tally.read_all(work).items()}


def key_in_format_1(work: Path, spec: StudySpec, data: "TrainingData") -> str | None:
    """The name under which the journal has this study, if new trials can join the old: their method is the same."""
    journal, task = paths.journal(work), spec.task
    if spec.method.version > 1 or task.errors or not journal.exists():
        return None
    space = {
        name: {end: value for end, value in limits._asdict().items() if value} for name, limits in spec.space.items()
    }
    settings = {name: value for name, value in vars(spec.settings).items() if name not in ("jitter", "flexibility")}
    galaxies = data.observed_once().digest(["simulation", *task.properties, *task.known, *task.parameters])
    parts = owner(work), task.model_dump(include=DIGESTED), (settings, space), data.scope.mass_cut, galaxies
    key = f"{spec.name}-{fingerprint(*parts)}"
    return key if key.encode() in journal.read_bytes() else None
