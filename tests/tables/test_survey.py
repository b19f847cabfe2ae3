"""Survey files, and the errors, limits and marks of observed tables."""

import re
import tomllib
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from astropy.table import Table
from hypothesis import given
from hypothesis import strategies as st

from galpipe.catalog.properties import KNOWN, Property
from galpipe.cli.inspection import describe
from galpipe.errors import GalpipeError
from galpipe.tables import table as table_module
from galpipe.tables.galaxies import no_numbers, open_galaxies, read_galaxies, read_numbers
from tests.conftest import run

H, LN10, NAN = 0.6711, np.log(10), np.nan
SURVEY = """
missing = [-99]

[Mstar]
column = "L[3.6]"
unit = "1e9 Msun"
factor = 0.5
error = "e_L[3.6]"
systematic = 0.2

[Vmax]
column = "Vflat"
error = "e_Vflat"
missing = [0]

[SFR]
column = "logSFR"
unit = "dex(Msun/yr)"
limit = "source=4"
"""
TABLE = """name,L[3.6],e_L[3.6],Vflat [km/s],e_Vflat,logSFR,source
a,4,0.4,100,5,-1,1
b,20,-99,0,0,0,4
c,-99,1,200,8,-99,4
"""
EXPECTED = {
    "Mstar": [2e9 * H, 1e10 * H, NAN],
    "e_Mstar": [0.1 / LN10, NAN, NAN],
    "std_Mstar": [2e8 * H, NAN, NAN],
    "Vmax": [100, NAN, 200],
    "e_Vmax": [0.05 / LN10, NAN, 0.04 / LN10],
    "std_Vmax": [5, NAN, 8],
    "SFR": [0.1, 1, NAN],
    "l_SFR": [0, -1, 0],
}


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return tmp_path_factory.mktemp("my surveys") / "galaxies"


@pytest.fixture
def read(path):
    def call(text, survey=None):
        path.write_text(text)
        return numbers(path, survey)

    return call


def numbers(source, survey=None, wanted=KNOWN, notify=print):
    reader = open_galaxies(source, wanted, survey=survey)
    found = read_numbers(reader, wanted, 0, notify)
    assert list(found) == list(no_numbers(reader, wanted, 0))
    return found


def assert_same(found, expected):
    pd.testing.assert_frame_equal(found, pd.DataFrame(expected), check_dtype=False, check_like=True, rtol=1e-6, atol=0)


@pytest.mark.parametrize("kind", ["csv", "frame", "table", "fits", "converted"])
def test_a_survey_file_means_the_same_for_every_source(tmp_path, kind):
    csv, survey = tmp_path / "t.csv", tmp_path / "survey.toml"
    csv.write_text(TABLE)
    survey.write_text(SURVEY)
    Table.read(csv).write(tmp_path / "t.fits")
    source = {"csv": csv, "frame": pd.read_csv(csv), "table": Table.read(csv), "fits": tmp_path / "t.fits"}.get(kind)
    if kind == "converted":
        source, survey = read_galaxies(csv, survey), None
        assert list(source) == ["name", "Mstar", "e_Mstar", "Vmax", "e_Vmax", "SFR", "l_SFR", "source"]
    assert_same(numbers(source, survey), EXPECTED)
    reader = open_galaxies(source, KNOWN, survey=survey)
    assert reader.systematics == {"Mstar": 0.2}
    assert kind == "converted" or reader.assumed_units(KNOWN) == {}


def test_a_limit_a_noisy_value_and_a_negative_one_differ(read):
    found = read("l_SFR,SFR,e_SFR\n<,0.2,\n,0.2,5\n,-0.01,0.05\n>,3,1\n:,0,0.1\n,-99,0.1\n<,,\n")
    errors = {
        "e_SFR": np.array([NAN, 25, 5, NAN, np.inf, NAN, NAN]) / LN10,
        "std_SFR": [NAN, 5, 0.05, NAN, 0.1, NAN, NAN],
    }
    assert_same(found, {"SFR": [0.2, 0.2, -0.01, 3, 0, -99, NAN], "l_SFR": [-1, 0, 0, 1, 0, 0, 0]} | errors)


@pytest.mark.parametrize(
    ("header", "row", "dex"),
    [
        ("Vmax,e_Vmax", "100,10", 0.1 / LN10),
        ("VMAX [m/s],vmax_err", "1e5,1e4", 0.1 / LN10),
        ("Vmax [km/s],Vmax_error [m/s]", "100,1e4", 0.1 / LN10),
        ("Vmax,e_Vmax,E_Vmax", "100,5,15", 0.1 / LN10),
        ("Vmax,Vmax_em,Vmax_ep", "100,-5,15", 0.1 / LN10),
        ("Vmax,Vmax_err_lo,Vmax_err_hi", "100,-99,10", 0.1 / LN10),
        ("Vmax,e_Vmax [%]", "100,10", 0.1 / LN10),
        ("Vmax,e_Vmax [dex]", "100,0.1", 0.1),
        ("Vmax [dex(m/s)],err_Vmax", "5,0.1", 0.1),
        ("Vmax [dex(km/s)],e_Vmax [km/s]", "2,10", 0.1 / LN10),
        ("Vmax [dex(km/s)],e_Vmax", "2,99", NAN),
        ("Vmax,e_Vmax", "100,-1", NAN),
    ],
)
def test_an_error_has_its_columns_unit_unless_it_states_another(read, header, row, dex):
    assert_same(read(f"{header}\n{row}\n")[["Vmax", "e_Vmax"]], {"Vmax": [100], "e_Vmax": [dex]})


def test_a_signed_property_has_its_error_in_its_own_unit(read):
    assert_same(read("mag_r,e_mag_r\n-20,0.1\n99,99\n"), {"mag_r": [-20, NAN], "e_mag_r": [0.1, NAN]})


def test_a_column_that_is_wanted_as_a_property_is_no_error():
    wanted = {"Mstar": KNOWN["Mstar"], "e_Mstar": Property("e_Mstar")}
    assert_same(numbers(pd.DataFrame({"Mstar": [1e9], "e_Mstar": [3]}), None, wanted), {"Mstar": [1e9], "e_Mstar": [3]})


@pytest.mark.parametrize(
    ("keys", "cells", "sides"),
    [
        ({"limit": "flag"}, ["1", "0", "True"], [-1, 0, -1]),
        ({"lower_limit": "flag"}, ["1", "", "<"], [1, 0, -1]),
        ({"limit": "flag < 3"}, ["2.9", "3", ""], [-1, 0, 0]),
        ({"limit": "flag!=1"}, ["1", "2", ""], [0, -1, 0]),
        ({"limit": "flag=UL", "lower_limit": "flag='LL'"}, ["UL", "ok", "LL"], [-1, 0, 1]),
        ({"limit": "flag=<"}, ["<", "", ""], [-1, 0, 0]),
    ],
)
def test_each_way_to_say_which_rows_are_limits(read, keys, cells, sides):
    found = read("SFR,flag\n" + "".join(f"1,{cell}\n" for cell in cells), {"SFR": keys})
    assert found["l_SFR"].tolist() == sides


def test_limits_in_the_cells_or_in_a_column_of_their_own(read):
    expected = {"SFR": [0.2, 3, NAN], "l_SFR": [-1, 0, 0]}
    assert_same(read("n,SFR\na,< 0.2\nb,3\nc,none\n", {"SFR": {"limit": "<", "missing": "none"}}), expected)
    assert_same(read("n,SFR,ul\na,,0.2\nb,3,5\nc,,\n", {"SFR": {"limit_column": "ul"}}), expected)


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_a_mark_in_a_logarithmic_column_is_missing_and_is_remarked_on(dtype):
    logarithms = {"SFR [dex(Msun/yr)]": [-99, -9.99, 99.9, -3, -np.inf], "Mstar [dex(Msun/h)]": [0, -1, -999, 9.99, 9]}
    notes = []
    found = numbers(pd.DataFrame(logarithms, dtype=dtype), notify=notes.append)
    assert_same(found, {"SFR": [NAN, NAN, NAN, 1e-3, 0], "Mstar": [NAN, NAN, NAN, 10**9.99, 1e9]})
    assert "row 1: '-99' in SFR [dex(Msun/yr)] cannot be" in notes[-1]
    assert numbers(pd.DataFrame({"V": [-9.99]}, dtype=dtype), {"missing": -9.99})["V"].isna().all()


def test_a_column_is_not_taken_for_the_property_that_its_name_suggests():
    frame = pd.DataFrame({"V": [90.0], "J": [12.0], "SFR": [7.0], "e_SFR": [1.0], "best": [0.5], "FeH": [-1.0]})
    survey = {
        "ignore": ["J"],
        "Vmax": {"column": "V", "unit": "km/s"},
        "SFR": {"column": "best", "unit": "Msun/yr"},
        "Zstar": {"column": "FeH", "unit": "dex(mass fraction)", "factor": 0.0127, "error": 0.1},
    }
    expected = {"Vmax": [90], "SFR": [0.5], "Zstar": [0.00127], "e_Zstar": [0.1]}
    assert_same(numbers(frame, survey), expected)
    converted = read_galaxies(frame, survey)
    assert list(converted) == ["Vmax", "J.1", "SFR.1", "e_SFR.1", "SFR", "Zstar", "e_Zstar"]
    assert_same(numbers(converted), expected)


@pytest.mark.parametrize(
    ("layout", "rows"),
    [
        ({}, "  N1   2.0  100\n N22  30.0   --\n"),
        ({"separator": "|"}, "N1|2.0|100\nN22|30.0|\n"),
        ({"widths": [4, 4, 3]}, "N 1  2.0100\n\nN 2230.0\n-----\n"),
    ],
)
def test_a_layout_replaces_the_header(read, layout, rows):
    layout = {"skip": 2, "columns": ["name", "Mstar", "Vmax"], "units": ["", "1e9 Msun/h", ""]} | layout
    text = f"Byte-by-byte Description of file: wrong\nVmax Mstar\n{rows}"
    assert_same(read(text, {"layout": layout}), {"Mstar": [2e9, 3e10], "Vmax": [100, NAN]})
    with pytest.raises(GalpipeError, match="line 1"):
        read(text, {"layout": layout | {"skip": 0}})


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("[Mstar\n", "not valid TOML"),
        ("mising = [1]", "unknown key 'mising'.*missing, ignore, layout"),
        ("[Mstar]\ncolum = 'a'", r"\[Mstar\]: unknown key 'colum'; the valid keys are column"),
        ("[Mstar]\n[mstar]", "two sections for Mstar"),
        ("[Mstar]\ncolumn = 'L[3,6]'", r"no column 'L\[3,6\]'. Did you mean 'L\[3.6\]'"),
        ("[Mstar]\nsystematic = 0.1", "no column 'Mstar'"),
        ("ignore = ['Q']\n[Vmax]\ncolumn = 'Vflat'", "ignore: .* no column 'Q'. Choose from name"),
        ("[SFR]\ncolumn = 'logSFR'", "needs a unit"),
        ("[SFR]\ncolumn = 'logSFR'\nunit = 'kpc'", "SFR is in 'kpc'.*survey file"),
        ("[Vmax]\ncolumn = 'Vflat'\nfactor = 0", "factor: Input should be greater than 0"),
        ("[Vmax]\ncolumn = 'Vflat'\nerror = -1", "error: give a column"),
        ("[Vmax]\ncolumn = 'Vflat'\nerror = 'dV'", "error: .* no column 'dV'"),
        ("[Vmax]\ncolumn = 'Vflat'\nmissing = [true]", "missing: a mark is a number"),
        ("[Vmax]\ncolumn = 'Vflat'\nlimit = 'source=4 or source=5'", "not one comparison"),
        ("[Vmax]\ncolumn = 'Vflat'\nlimit = 'source=4,5'", "not one comparison"),
        ("[Vmax]\ncolumn = 'Vflat'\nlimit = 'print(1)'", "no column 'print"),
        ("[Vmax]\ncolumn = 'Vflat'\nlimit = 'source'", "'4' in source does not say which kind.*source=4"),
        ("[layout]\ncolumns = ['a', 'b']\nunits = ['kpc']", "1 units for 2 columns"),
    ],
)
def test_a_wrong_survey_file_is_refused_with_the_cause(read, tmp_path, text, cause):
    (tmp_path / "s.toml").write_text(text)
    with pytest.raises(GalpipeError, match=cause):
        read(TABLE, tmp_path / "s.toml")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("SFR,e_SFR,SFR_err\n1,2,3\n", "'e_SFR' and 'SFR_err' may each be the error"),
        ("SFR,e_SFR [dex],E_SFR\n1,2,3\n", "only one of the errors of SFR is in dex"),
        ("SFR,e_SFR [mag]\n1,2\n", "e_SFR .mag. is in 'mag'"),
        ("SFR,l_SFR\n1,1\n", 'which kind of limit.*limit = "l_SFR=1"'),
    ],
)
def test_doubtful_errors_and_limits_are_refused(read, text, cause):
    with pytest.raises(GalpipeError, match=cause):
        read(text)


observations = st.lists(
    st.tuples(st.floats(-3, 2), st.floats(0.01, 1), st.floats(0.01, 1), st.sampled_from(["", "<", ">", "gap"])),
    min_size=1,
    max_size=7,
)


@given(
    observations, st.booleans(), st.sampled_from([",", ";", "\t"]), st.sampled_from([-99, -1234.5]), st.integers(1, 3)
)
def test_any_observations_come_back_in_pieces_and_from_the_converted_frame(path, rows, as_log, separator, mark, piece):
    logs, below, above, kinds = map(np.array, zip(*rows, strict=True))
    is_gap, values = kinds == "gap", 2 * 10**logs
    stated = np.where(is_gap, mark, logs if as_log else values / 2)
    table = pd.DataFrame({"x": stated, "e_x": below, "E_x": above, "l_x": np.where(is_gap, "", kinds)})
    table.to_csv(path, sep=separator, index=False)
    survey = {"missing": [mark], "SFR": {"column": "x", "unit": "[Msun/yr]" if as_log else "Msun/yr", "factor": 2}}
    error = np.where(kinds == "", (below + above) / 2, NAN)
    expected = {"SFR": np.where(is_gap, NAN, values), "l_SFR": np.select([kinds == "<", kinds == ">"], [-1, 1])}
    expected |= {"e_SFR": error} if as_log else {"e_SFR": 2 * error / values / LN10, "std_SFR": 2 * error}
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(table_module, "PIECE_CELLS", 15 * piece)
        assert_same(numbers(path, survey), expected)
        assert_same(numbers(read_galaxies(path, survey)), expected)


anything = st.sampled_from(
    ["x", "y", "y=1", "x<", "<", "Msun/yr", "dex", "", 0, 1, -1.5, 1e300, True, [], ["x", "y"], {}]
)
keys = "column unit factor error error_unit limit lower_limit limit_column missing systematic"


@given(st.dictionaries(st.sampled_from(keys.split()), anything, max_size=3))
def test_any_section_is_read_or_refused(section):
    frame = pd.DataFrame({"x": [1.0, NAN], "y": ["1", "<"]})
    try:
        found = read_galaxies(frame, {"SFR": {"column": "x", "unit": "Msun/yr"} | section})
    except GalpipeError as error:
        assert str(error).startswith(("The survey", "The frame"))
    else:
        assert len(found["SFR"]) == 2


def test_inspect_prints_a_survey_file_that_reads_the_table(tmp_path):
    table = tmp_path / "t.csv"
    table.write_text("Name,Mstar [Msun],e_Mstar,logSFR,l_logSFR,dec\na,1e9,1e8,-99,,-99\nb,2e9,1e8,-1,<,-80\n")
    draft = run("galpipe", "inspect", table)
    assert tomllib.loads(draft) == {"missing": [-99], "Mstar": {"column": "Mstar [Msun]", "error": "e_Mstar"}}
    assert "1e+09 to 2e+09" in draft
    (tmp_path / "notes.txt").write_text("Plot J and V\n")
    with pytest.raises(GalpipeError, match="no rows of galaxies"):
        list(describe(tmp_path / "notes.txt", None))
    guess = draft[draft.index("# [SFR]") : draft.index("# A section for")].replace("\n# ", "\n").removeprefix("# ")
    found = numbers(table, tomllib.loads(draft + guess))
    assert_same(found[["SFR", "l_SFR"]], {"SFR": [NAN, 0.1], "l_SFR": [0, -1]})


@given(
    st.lists(
        st.text(st.characters(codec="utf-8")) | st.sampled_from(["Mstar", "V", "Re [\n]"]), min_size=1, unique=True
    )
)
def test_a_draft_is_valid_whatever_the_names(path, names):
    pd.DataFrame({name: [name] for name in names}).to_parquet(path)
    assert tomllib.loads("\n".join(describe(path, None))).keys() <= KNOWN.keys()


@pytest.mark.parametrize(
    ("survey", "file", "counts", "first"),
    [
        ("sparc", "SPARC_Lelli2016c.mrt", {"Mstar": 175, "Vmax": 135, "Rstar": 175}, {"Mstar": 0.075e9 / 2 * H}),
        ("xgass", "xGASS_representative_sample.fits", {"Mstar": 1179, "SFR": 1171, "e_SFR": 824}, {"e_Mstar": 0.1}),
        ("phangs", "apjsac17f3t4_mrt.txt", {"Mstar": 90, "SFR": 90, "Rstar": 90}, {"SFR": 10**-0.75, "Rstar": 5 * H}),
        ("lvdb", "dwarf_all.csv", {"Mstar": 906, "Rstar": 744, "e_Rstar": 555}, {"Mstar": 10**6.13 * H}),
    ],
)
@pytest.mark.slow
def test_real_catalogs_as_they_were_downloaded(real_data, tmp_path, monkeypatch, survey, file, counts, first):
    monkeypatch.chdir(tmp_path)  # where there is no surveys/, so that galpipe's own is found
    table = real_data / "observed" / file
    found = numbers(table, f"surveys/{survey}.toml")
    assert found[list(counts)].count().to_dict() == counts
    assert found[list(first)].iloc[0].to_dict() == pytest.approx(first)
    draft = "\n".join(describe(table, None))
    guessed = re.sub(r"# (?=\[|column|unit|error)", "", draft[: draft.index("# A section for")])
    assert len(numbers(table, tomllib.loads(guessed))) == len(found)


def test_the_manuals_survey_file_is_valid():
    page = (Path(__file__).parents[2] / "docs/tables.md").read_text()
    survey = tomllib.loads(re.search(r"```toml\n(.*?)```", page, re.DOTALL)[1])
    frame = pd.DataFrame(
        [[4, 0.4, 0, 4, -1, 12, 11]], columns=["L[3.6]", "e_L[3.6]", "logSFR", "source", "FeH", "V", "J"]
    )
    expected = {"Mstar": [2e9 * H], "SFR": [1], "l_SFR": [-1], "Zstar": [0.00127], "e_Zstar": [0.1]}
    assert_same(numbers(frame, survey).drop(columns=["e_Mstar", "std_Mstar"]), expected)
