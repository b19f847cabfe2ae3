import shutil

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from galpipe.catalog.parameters import MAX_BYTES, SIX, read_table
from galpipe.errors import GalpipeError
from tests.catalog.trees import HEADER

ROW = "LH_0 0.3 0.8 1 2 3 4 67"


@pytest.mark.slow
def test_every_real_table_has_the_right_name_on_every_column(real_data):
    paths = sorted((real_data / "params").glob("CosmoAstroSeed_*"))
    assert len(paths) == 19
    for path in paths:
        table, cells = read_table(path), np.genfromtxt(path, str)
        assert list(table.numbers) == list(cells[:, 0])
        assert list(table.numbers.values()) == list(range(len(cells)))
        width = cells.shape[1] - 2
        np.testing.assert_array_equal(np.array(list(table.values.values()))[:, :width], cells[:, 1:-1].astype(float))
        if "Ramses" in path.name:
            assert table.names == ("Omega_m", "sigma_8", "A_SN1", "A_SN2", "A_AGN1", "A_AGN2", "Omega_b")
        elif width == 28:
            assert [table.names[column] for column in (0, 1, 6, 7)] == ["Omega_m", "sigma_8", "Omega_b", "HubbleParam"]
            assert table.names[27:] == ("MBH_JET_MIN" if "SIMBA" in path.name else "QuasarThresholdPower",)
        else:
            assert table.names == (*SIX, "Omega_b")
        assert (table.ranges["Omega_b"] == (0.049, 0.049)) == (width == 6)


def test_the_old_latin_hypercube_equals_the_new_table(real_data):
    old = read_table(real_data / "params/latin_hypercube_params_IllustrisTNG.txt", "LH")
    new = read_table(real_data / "params/CosmoAstroSeed_IllustrisTNG_L25n256_LH.txt", "LH")
    assert (old.names, old.numbers, old.values) == (new.names, new.numbers, new.values)


def test_sb28_needs_its_info_file(real_data, tmp_path):
    path = shutil.copy(real_data / "params/CosmoAstroSeed_IllustrisTNG_L25n256_SB28.txt", tmp_path)
    shutil.copy(real_data / "params/Info_SIMBA_L25n256_28params.csv", tmp_path)
    with pytest.raises(GalpipeError, match=r"Info_.*28params"):
        read_table(tmp_path / path)


@given(
    values=st.lists(st.tuples(*[st.integers(1, 99_999).map(lambda n: n / 1e5)] * 6), min_size=1, max_size=4),
    order=st.none() | st.permutations(range(8)),
    separator=st.sampled_from([" ", "   ", "\t", ",", ";", ", "]),
    decimal=st.sampled_from(".,"),
    case=st.sampled_from([str, str.upper, str.lower]),
    title=st.sampled_from(["", "Parameters of 2024\n\n", "# Omega_m and the rest\n"]),
    newline=st.sampled_from(["\n", "\r\n", "\n\n"]),
)
def test_a_table_saved_another_way_reads_alike(
    tmp_path_factory, values, order, separator, decimal, case, title, newline
):
    """Without an order of columns, it is the old table with no header and no names."""
    rows = [[f"{value:.5f}".replace(".", "." if "," in separator else decimal) for value in row] for row in values]
    if order:
        rows = [HEADER.lstrip("#").split(), *([f"LH_{n}", *row, "67"] for n, row in enumerate(rows))]
        rows = [[row[column] for column in order] for row in rows]
    path = tmp_path_factory.getbasetemp() / "parameters.txt"
    path.write_bytes((title + case(newline.join(map(separator.join, rows)))).encode("utf-8-sig"))

    table = read_table(path, "LH")
    assert table.numbers == {f"LH_{n}": n for n in range(len(values))}
    assert [tuple(row[table.names.index(name)] for name in SIX) for row in table.values.values()] == values


@pytest.mark.parametrize("text", [f"{HEADER} Remarks\n{ROW} checked", "0.3;0.8;1;2;3;4;;"])
def test_remarks_and_trailing_separators_are_no_parameters(tmp_path, text):
    (tmp_path / "table").write_text(text)
    assert read_table(tmp_path / "table").values == {0: (0.3, 0.8, 1, 2, 3, 4, 0.049)}


def test_one_table_may_hold_several_sets(tmp_path):
    (tmp_path / "table").write_text(f"{HEADER}\n{ROW}\n1P_1_n5 0.1 0.8 1 1 1 1 1\n1P_1_0 0.2 0.8 1 1 1 1 1\n")
    table = read_table(tmp_path / "table", "1P")
    assert {name: table.omega_m(number) for name, number in table.numbers.items()} == {"1P_1_n5": 0.1, "1P_1_0": 0.2}
    assert list(table.values) == [0, 1]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "no rows"),
        ("<html>\n<body>404 Not Found</body></html>", "no rows"),
        (f"{HEADER}\n{ROW}\n{ROW}", "line 3: LH_0 has a row already"),
        (f"{HEADER}\n{ROW}\nLH_1 0.3 0.8", "line 3: there are 3 cells for 8 columns"),
        (f"{HEADER}\n{ROW.replace('0.8', 'nan')}", "line 2: sigma_8 is 'nan'"),
        (f"{HEADER}\n{ROW.replace('0.3', '30')}", "between 0 and 1"),
        (f"{HEADER}\n{ROW}\n{ROW.replace('LH_0', 'Mean')}", "'Mean' is not a simulation's name"),
        (f"{HEADER}\n{ROW.replace('LH', 'CV')}", "no row of the LH set"),
        (f"{HEADER.replace('Omega_m', 'Om')}\n{ROW}", "no Omega_m column"),
        (f"{HEADER.replace('sigma_8', 'Omega0')}\n{ROW}", "Omega_m is taken"),
        (ROW, "no header line"),
        ("#DIV/0!,0.8,1,1,1,1\n0.3,0.8,1,1,1,1", "line 1: Omega_m is '#DIV/0!'"),
        ("0.3 0.8 1 1 1 oops\n0.3 0.8 1 1 1 1", "line 1: A_AGN2 is 'oops'"),
    ],
)
def test_a_bad_table_names_the_cause(tmp_path, text, cause):
    (tmp_path / "table").write_text(text)
    with pytest.raises(GalpipeError, match=cause) as caught:
        read_table(tmp_path / "table", "LH")
    assert str(tmp_path / "table") in str(caught.value)


def test_an_oversized_table_is_refused_unread(tmp_path):
    with (tmp_path / "table").open("wb") as file:
        file.truncate(MAX_BYTES + 1)
    with pytest.raises(GalpipeError, match="the limit for a parameter table"):
        read_table(tmp_path / "table")
