import numpy as np
import pytest

import galpipe
from galpipe.catalog.mock import write_mock
from galpipe.store.ingest import ingest
from galpipe.store.request import Request

SPLIT = "0-199,200-229,230-329"


@pytest.fixture(scope="session")
def store(tmp_path_factory):
    folder = tmp_path_factory.mktemp("model")
    write_mock(folder / "raw", 330)
    ingest(Request(folder / "raw", folder / "work", ["Astrid", "SIMBA"], (), [0]))
    return folder / "work"


@pytest.fixture(scope="session")
def model(store):
    return galpipe.train(store, "Astrid", given=["sigma_8"], split=SPLIT)


@pytest.fixture(scope="session")
def test(store):
    return galpipe.load(store, "Astrid", split="test", splits=SPLIT)


def chi2(rows, truth):
    return np.mean(((rows["Omega_m_mean"] - np.asarray(truth)) / rows["Omega_m_std"]) ** 2)


def combined(model, galaxies, by="simulation", **options):
    """With each catalog's truth."""
    rows = model.combine(galaxies, by=by, **options)
    return rows.assign(Omega_m=rows[by].map(galaxies.groupby(by)["Omega_m"].first()))
