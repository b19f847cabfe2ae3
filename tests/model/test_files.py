import shutil
from dataclasses import replace

import h5py
import numpy as np
import pandas as pd
import pytest
from astropy.table import Table

import galpipe
from galpipe.catalog import layout
from galpipe.catalog.mock import write_mock
from galpipe.catalog.properties import PROPERTIES
from galpipe.cli.predict import predict
from galpipe.errors import GalpipeError
from galpipe.model.combine import catalogs
from galpipe.store.ingest import ingest
from galpipe.store.request import Request
from galpipe.tables import table as table_module
from tests.conftest import run

pytestmark = pytest.mark.slow
MOMENTS = ["Omega_m_mean", "Omega_m_std"]
ANSWERS = [*MOMENTS, "outlier_score", "outlier", "odd_properties", "reason"]
GIVEN = {"sigma_8": 0.8}


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    home = tmp_path_factory.mktemp("my galaxies")
    write_mock(home / "raw", simulations=40)
    ingest(Request(home / "raw", home / "work", ["Astrid"], redshifts=[0]))
    galpipe.train(home / "work", "Astrid", given=list(GIVEN), epochs=2).save(home / "model")
    return home


@pytest.fixture(scope="module")
def model(home):
    return galpipe.Model.load(home / "model")


@pytest.fixture
def galaxies(home):
    return galpipe.load(home / "work", "Astrid", simulations=[0, 1, 2])[["simulation", "subhalo", *PROPERTIES]]


@pytest.fixture
def table(galaxies, tmp_path):
    galaxies.to_csv(tmp_path / "table.csv", index=False)
    return tmp_path / "table.csv"


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out.csv"


@pytest.fixture
def predicted(home, out):
    def call(*files, model=home / "model", out=out, given=("sigma_8=0.8",), **options):
        predict(model, list(files), out, list(given), **options)
        return pd.read_csv(out)

    return call


def catalog(home, number, snapshot=90):
    return home / "raw" / layout.catalog_path("Astrid", "LH", f"LH_{number}", snapshot)


def assert_same_answers(found, expected):
    np.testing.assert_allclose(found[MOMENTS], expected[MOMENTS], rtol=1e-4)


def test_the_command_answers_for_a_catalog_and_a_table_as_python_does(home, model, galaxies, table, out):
    said = run(
        "galpipe",
        "predict",
        home / "model",
        catalog(home, 1),
        table,
        "--given",
        "sigma_8=0.8",
        "--same-code",
        "--out",
        out,
    )
    assert all(fact in said for fact in ["z = 0", "5e+08", "Omega_b = 0.049", "SYNTHETIC"])
    found, expected = pd.read_csv(out), pd.concat([galaxies.query("simulation == 1"), galaxies])
    assert list(found) == ["file", "subhalo", *PROPERTIES, "simulation", *ANSWERS, "synthetic"]
    assert found["file"].tolist() == [str(catalog(home, 1))] * (len(found) - len(galaxies)) + [str(table)] * len(
        galaxies
    )
    np.testing.assert_array_equal(found[["subhalo", *PROPERTIES]].astype("f4"), expected[["subhalo", *PROPERTIES]])
    assert_same_answers(found, model.predict(expected, GIVEN, same_code=True))
    assert found["synthetic"].all()


def test_every_row_of_a_table_is_answered_in_order(model, galaxies, table, predicted, monkeypatch, capsys):
    galaxies = galaxies.iloc[:101].copy()
    galaxies.loc[3, "Mstar"], galaxies.loc[60, "Vmax"] = 1e7, np.nan
    galaxies.loc[100, "Rt"] = 1e7  # alone in a last batch, it would pass for a column in the wrong unit
    galaxies.to_csv(table, index=False)
    monkeypatch.setattr(table_module, "PIECE_CELLS", 16 * 50)
    found = predicted(table)
    assert_same_answers(found, model.predict(galaxies, GIVEN, same_code=False))
    assert list(found["reason"].dropna().index) == [3, 60] and "below" in found["reason"][3]
    assert found["outlier"].dtype == bool and found["outlier"][[3, 60, 100]].all()
    assert f"99 of 101 rows have a prediction, and {found['outlier'].sum() - 2} of those" in capsys.readouterr().out


def test_own_cells_pass_through_and_own_names_give_way(galaxies, table, out, predicted):
    own = {
        "id": ["007", "1e5"],
        "dec": ["-12:30:05", "+12 30 05"],
        "reason": ['a, "b"', "=1+1"],
        "sigma_8": ["0.80", ".8"],
    }
    galaxies[:2].assign(**own).to_csv(table, index=False)
    assert predicted(table, given=[])["reason"].isna().all()
    found = pd.read_csv(out, dtype=str)[["id", "dec", "reason.1", "sigma_8"]]
    assert found.T.to_numpy().tolist() == list((own | {"reason": ['a, "b"', "'=1+1"]}).values())


def test_a_table_without_rows_gives_just_the_header(galaxies, table, predicted):
    galaxies[:0].to_csv(table, index=False)
    assert list(predicted(table)) == [*galaxies, *ANSWERS, "synthetic"]
    assert predicted(table, combine=True)[["n_galaxies", "in_distribution"]].to_numpy().tolist() == [[0, False]]


def test_a_catalog_at_another_redshift_needs_force(home, predicted, capsys):
    with pytest.raises(GalpipeError, match=r"groups_044.hdf5 is at z = 2.00.*--force"):
        predicted(catalog(home, 0), catalog(home, 0, 44))
    assert predicted(catalog(home, 0, 44), force=True)["Omega_m_mean"].notna().sum() > 10
    assert "error bars do not hold" in capsys.readouterr().out


def test_a_real_model_marks_only_what_comes_from_a_mock_catalog(home, model, table, tmp_path, predicted, capsys):
    galpipe.Model(replace(model.inference, card=model.card.model_copy(update={"synthetic": False}))).save(
        tmp_path / "real"
    )
    assert "synthetic" not in predicted(table, model=tmp_path / "real")
    assert "SYNTHETIC" not in capsys.readouterr().out
    found = predicted(table, catalog(home, 0), model=tmp_path / "real")
    assert found["synthetic"].unique().tolist() == [False, True] and "SYNTHETIC" in capsys.readouterr().out


def test_a_chunk_is_read_alone_or_with_the_rest(home, tmp_path, predicted):
    with h5py.File(catalog(home, 0)) as file:
        total = 2 * len(file["Subhalo/SubhaloMass"])
    for number in range(2):
        with h5py.File(shutil.copy(catalog(home, 0), tmp_path / f"groups.{number}.hdf5"), "r+") as file:
            file["Header"].attrs.update(NumFiles=2, Nsubgroups_Total=total)
    alone, whole = predicted(tmp_path / "groups.1.hdf5"), predicted(tmp_path / "groups.1.hdf5", whole=True)
    assert whole["subhalo"].tolist() == [*alone["subhalo"], *alone["subhalo"] + total // 2]
    pd.testing.assert_frame_equal(predicted(*sorted(tmp_path.glob("groups.*.hdf5")), whole=True), whole)


def test_a_chunk_that_arepo_wrote(real_data, predicted, capsys):
    found = predicted(*sorted((real_data / "tng100").glob("TNG100-*.1.hdf5")))  # TNG100-1's is empty
    assert len(found) == 149 and found["Mstar"].min() >= 5e8 and found["Omega_m_mean"].notna().all()
    assert "7 spurious" in capsys.readouterr().out


def test_combining_by_file_or_by_column_agrees_with_python(home, model, galaxies, table, predicted, monkeypatch):
    monkeypatch.setattr(table_module, "PIECE_CELLS", 16 * 50)
    expected = model.combine(galaxies, GIVEN, by="simulation")
    by_file = predicted(*(catalog(home, number) for number in range(3)), combine=True)
    by_column = predicted(table, combine=True, by="Simulation", same_code=True)
    for found, key in [(by_file, "file"), (by_column, "Simulation")]:
        assert list(found) == [key, "n_galaxies", *MOMENTS, "in_distribution", "reason", "synthetic"]
        assert found[["n_galaxies", "in_distribution"]].equals(expected[["n_galaxies", "in_distribution"]])
        assert_same_answers(found, expected)
    assert by_column["Simulation"].tolist() == [0, 1, 2]


def test_a_catalog_out_of_distribution_gets_a_message(galaxies, table, out, predicted, capsys):
    galaxies.query("simulation == 1").eval("Zstar = Zstar / 3").eval("Rstar = Rstar * 3").assign(field="007").to_csv(
        table, index=False
    )
    assert predicted(table, combine=True, by="field", same_code=True)["in_distribution"].tolist() == [False]
    assert "field '007' is not in distribution" in capsys.readouterr().out
    assert out.read_text().splitlines()[1].startswith("007,")


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        ({"Vmax": None}, {}, "table.csv: There is no column for Vmax"),
        ({"Mstar": 10.2}, {}, "table.csv: Column Mstar has a median"),
        ({}, {"given": []}, "--given sigma_8=VALUE"),
        ({}, {"given": ["sigma_8=0,8"]}, "Write it like"),
        ({}, {"given": ["sigma_8=0.8", "Sigma_8=0.7"]}, "twice"),
        ({}, {"by": "simulation"}, "Add --combine"),
        ({}, {"by": "field", "combine": True}, "no column 'field'.*simulation, subhalo"),
        ({}, {"combine": True}, "simulation varies within a catalog.*--by simulation"),
        ({"z": 2.0}, {}, "table.csv is at z = 2.00"),
        ({}, {"by": "subhalo", "combine": True}, "over 5 values"),
    ],
)
def test_a_refusal_leaves_an_earlier_output_alone(
    galaxies, table, out, predicted, monkeypatch, change, options, message
):
    monkeypatch.setattr(catalogs, "MAX_CATALOGS", 5)
    galaxies.assign(**change).dropna(axis=1).to_csv(table, index=False)
    out.write_text("earlier")
    with pytest.raises(GalpipeError, match=message):
        predicted(table, **options)
    assert out.read_text() == "earlier" and set(out.parent.iterdir()) == {table, out}


def test_out_is_never_an_input_a_folder_or_another_format(home, table, tmp_path, predicted):
    (tmp_path / "link.csv").symlink_to(table)
    outs = {
        tmp_path / "link.csv": "input",
        home / "model": "input",
        tmp_path: "folder",
        tmp_path / "a.xlsx": "does not write",
    }
    for out, message in outs.items():
        with pytest.raises(GalpipeError, match=message):
            predicted(table, out=out)


def test_only_a_catalog_in_a_tree_of_the_training_suite_is_taken_to_be_of_its_code(home, tmp_path, predicted, capsys):
    own = predicted(catalog(home, 0))
    assert "own code" in capsys.readouterr().out
    loose = predicted(shutil.copy(catalog(home, 0), tmp_path / "groups_090.hdf5"))
    assert "another code" in capsys.readouterr().out and loose["Omega_m_std"].mean() > 1.2 * own["Omega_m_std"].mean()
    assert_same_answers(predicted(tmp_path / "groups_090.hdf5", same_code=True), own)
    predicted(home / "raw" / layout.catalog_path("SIMBA", "LH", "LH_0", 90))
    assert "another code" in capsys.readouterr().out


def test_units_mean_the_same_in_a_file_a_frame_and_an_astropy_table(model, galaxies, table, predicted, capsys):
    expected = model.predict(galaxies, GIVEN, same_code=False)
    in_msun = Table.from_pandas(galaxies.assign(Mstar=galaxies["Mstar"] / 0.6711), units={"Mstar": "Msun"})
    labelled = in_msun.to_pandas().rename(columns={"Mstar": "Mstar [Msun]"})
    labelled.to_csv(table, index=False)
    for found in (predicted(table), *(model.predict(source, GIVEN) for source in (in_msun, labelled, table))):
        assert_same_answers(found, expected)
    assert capsys.readouterr().out.count("no unit is stated, so galpipe takes Mg in Msun/h") == 4


def test_a_catalogs_own_omega_b_is_used_and_never_contradicted(home, tmp_path, predicted):
    frame = galpipe.load(home / "work", "Astrid").eval("Omega_b = 0.03 + simulation / 1000")
    galpipe.train(frame, given="Omega_b", epochs=0.5, members=2).save(tmp_path / "told")
    with h5py.File(shutil.copy(catalog(home, 0), tmp_path / "groups.hdf5"), "r+") as file:
        file["Header"].attrs["OmegaBaryon"] = 0.04
    stated, told = (
        predicted(tmp_path / "groups.hdf5", model=tmp_path / "told", given=given) for given in ([], ["Omega_b=0.04"])
    )
    assert_same_answers(stated, told)
    with pytest.raises(GalpipeError, match=r"Omega_b is given as 0\.06, but .* states 0\.04"):
        predicted(tmp_path / "groups.hdf5", model=tmp_path / "told", given=["Omega_b=0.06"])


def test_files_share_a_column_only_if_they_state_one_unit_for_it(home, galaxies, table, tmp_path):
    Table.from_pandas(galaxies.eval("Vmax = 1000 * Vmax"), units={"Vmax": "m/s"}).write(tmp_path / "slow.ecsv")
    predict(home / "model", [table, tmp_path / "slow.ecsv"], tmp_path / "out.ecsv", ["sigma_8=0.8"])
    found = Table.read(tmp_path / "out.ecsv")
    assert (found["Vmax"].unit, found["Vmax.1"].unit) == (None, "m/s")
    np.testing.assert_allclose(*found["Omega_m_mean"].reshape(2, -1), rtol=1e-4)
