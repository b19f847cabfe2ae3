"""A study's trials as a table, read from the journal so that no server is needed."""

import pandas as pd

from galpipe.campaign.study import StudyPlan
from galpipe.search.queue import was_interrupted
from galpipe.search.storage import Journal

STATES = {"COMPLETE": "complete", "PRUNED": "pruned", "FAIL": "failed"}


def history(study: StudyPlan) -> pd.DataFrame:
    rows = [
        {
            "number": trial.number,
            "state": STATES[trial.state.name],
            "value": trial.value,
            "seconds": trial.user_attrs.get("training_seconds"),
            **trial.params,
        }
        for trial in Journal(study.work).trials(study.key)
        if trial.state.name in STATES and not was_interrupted(trial)  # its retry stands for it
    ]
    return pd.DataFrame(rows, columns=["number", "state", "value", "seconds", *study.spec.space])
