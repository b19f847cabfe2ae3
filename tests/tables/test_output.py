"""Parquet, FITS and ECSV, written in pieces, and read back by their own libraries."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from astropy.io import fits
from astropy.table import Table
from hypothesis import given, settings
from hypothesis import strategies as st

from galpipe.errors import GalpipeError
from galpipe.tables.galaxies import read_galaxies
from galpipe.tables.output import table_writer

FORMATS = pytest.mark.parametrize("suffix", [".parquet", ".fits", ".ecsv"])


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("my answers")


def written(path, *pieces, units=None):
    """Each column's cells, with None for one that is empty."""
    names = list(dict.fromkeys(name for piece in pieces for name in piece))
    with table_writer(path, names, units) as append:
        for piece in pieces:
            append({name: pa.array(cells) for name, cells in piece.items()})
    if path.suffix == ".parquet":
        columns = pq.read_table(path).to_pydict()
    else:
        columns = {column.name: column.tolist() for column in Table.read(path).itercols()}
    return {name: [None if cell == "" or cell != cell else cell for cell in cells] for name, cells in columns.items()}


@FORMATS
def test_each_column_gets_the_type_that_holds_all_its_pieces(folder, suffix):
    first = {"name": ["#1"], "id": ["007"], "Mstar": ["1"], "mixed": ["1.50"], "reason": [""], "outlier": [True]}
    second = {
        "name": ['a "b", c'],
        "id": ["8"],
        "Mstar": ["2.5e9"],
        "mixed": ["<2"],
        "reason": [""],
        "outlier": [False],
    }
    first |= {"objid": [2**62 + 1], "mean": np.float32([0.25]), "hash": np.uint64([2**63 + 5])}
    second |= {"mean": pa.array([None], pa.float32()), "late": np.int8([-3]), "hash": np.uint64([1])}
    assert written(folder / f"out{suffix}", first, second) == {
        "name": ["#1", 'a "b", c'],
        "id": ["007", "8"],
        "Mstar": [1, 2.5e9],
        "mixed": ["1.50", "<2"],
        "reason": [None, None],
        "outlier": [True, False],
        "objid": [2**62 + 1, None],
        "mean": [0.25, None],
        "hash": [2**63 + 5, 1],
        "late": [None, -3],
    }


rows = st.tuples(
    st.floats(allow_nan=False),
    st.none() | st.integers(-(2**62), 2**62),
    st.text("ab#,;'\" 1", max_size=5).map("x{}x".format),
    st.booleans(),
)


@FORMATS
@settings(max_examples=15)
@given(st.lists(st.lists(rows, min_size=1, max_size=3), min_size=1, max_size=3))
def test_any_rows_come_back_exactly(folder, suffix, pieces):
    def columns(rows):
        return dict(zip("abcd", map(list, zip(*rows, strict=True)), strict=True))

    found = written(folder / f"out{suffix}", *map(columns, pieces))
    assert found == columns([row for piece in pieces for row in piece])


@FORMATS
@pytest.mark.filterwarnings("ignore::astropy.units.UnitsWarning")
def test_galpipe_reads_its_own_output_with_its_units(folder, suffix):
    path = folder / f"out{suffix}"
    written(path, {"Mstar": ["0.5"], "J": [3.0]}, units={"Mstar": "1e10 Msun/h", "J": "kpc/h km/s"})
    assert read_galaxies(path).iloc[0].tolist() == [5e9, 3]


@FORMATS
def test_no_rows_give_a_table_and_a_failure_gives_no_file(tmp_path, suffix):
    with pytest.raises(KeyError), table_writer(tmp_path / f"out{suffix}", ["Mstar"]) as append:
        append({"Mstar": pa.array([1e9])})
        raise KeyError
    assert not list(tmp_path.iterdir())
    with table_writer(tmp_path / f"out{suffix}", ["Mstar", "reason"]):
        pass
    assert read_galaxies(tmp_path / f"out{suffix}").shape == (0, 2)


@pytest.mark.filterwarnings("ignore:It is strongly recommended")
def test_text_is_no_formula_in_ecsv_and_is_escaped_in_fits(folder):
    cells = {"=name": ["=1+1", "Boötes"], "#n": [[1, 2], [3]]}
    assert written(folder / "out.ecsv", cells) == {"'=name": ["'=1+1", "Boötes"], "#n": ["[1, 2]", "[3]"]}
    assert written(folder / "out.parquet", cells) == cells
    assert written(folder / "out.fits", cells)["=name"] == ["=1+1", r"Bo\xf6tes"]
    with fits.open(folder / "out.fits") as extensions:
        extensions.verify("exception")


def test_the_name_chooses_the_format(folder):
    with table_writer(folder / "answers.out", ["a"]) as append:
        append({"a": pa.array([1])})
    assert pd.read_csv(folder / "answers.out")["a"].tolist() == [1]
    with pytest.raises(GalpipeError, match=r"End it in \.csv"):
        table_writer(folder / "answers.xlsx", ["a"])
    with pytest.raises(GalpipeError, match="up to 999 columns"):
        table_writer(folder / "answers.fits", list(map(str, range(1000))))
