import csv
import io

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from astropy import units as u
from astropy.cosmology.units import littleh
from astropy.io import fits
from astropy.table import MaskedColumn, Table
from hypothesis import given
from hypothesis import strategies as st

from galpipe.catalog.properties import KNOWN, Property
from galpipe.errors import GalpipeError
from galpipe.tables import table as table_module
from galpipe.tables.galaxies import open_table, read_pieces
from galpipe.tables.output import csv_writer
from galpipe.tables.table import as_text
from galpipe.tables.units import conversion

WANTED = {name: KNOWN[name] for name in ("Mstar", "Rstar")}
NUMBERS = [[1.5e9, 2.25], [6e10, 0.5]]


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return tmp_path_factory.mktemp("my tables") / "galaxies"


def read(path, content=None, z=0.0):
    """The cells of each column, the numbers of each row, and the notes."""
    if content is not None:
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
    table, notes = open_table(path, WANTED), []
    pieces = list(read_pieces(table, WANTED, z, notes.append))
    cells = {
        name: [cell for columns, _ in pieces for cell in as_text(columns[index]).to_pylist()]
        for index, name in enumerate(table.names)
    }
    return cells, [row for _, numbers in pieces for row in numbers.to_numpy().tolist()], notes


@pytest.mark.parametrize(
    "text",
    [
        "id,Mstar,Rstar\n007,1.5e9,2.25\n010,6e10,0.5",
        "\ufeffid,MSTAR,rstar\r\n007,1.5e9,2.25\r\n010,6e10,0.5\r\n",
        "id,Mstar,Rstar\r007,1.5e9,2.25\r010,6e10,0.5\r",
        "Rstar\tid\tMstar\n2.25\t007\t1.5E+09\n.5\t010\t6.0D+10\n",
        "id;Mstar;Rstar\n007;1,5e9;2,25\n010;60000000000;0,5\n",
        'id,Mstar,Rstar\n007,"1,5e9","2,25"\n010,6e10,"0,5"\n',
        "My galaxies,,,\n,,,\nid,Mstar,Rstar,\n007,1.5e9,2.25,\n\n,,,\n# a remark,,,\n010,6e10,0.5\n  \n",
        '"id","Mstar","Rstar"\n"007","1.5e9","2.25"\n\n#remark\n"010","6e10","0.5"\n',
        "id,Mstar,Rstar\n,-,---\n007,1.5e9,2.25\n010,6e10,0.5\n",
        "id, Mstar, Rstar\n007, 1.5e9 , 2.25\n010, 6e10, 0.5\n",
        "# made today\n#  id   Mstar Rstar\n  007\t1.5e9   2.25\n#011 1 1\n  010  6e10    0.5  \n",
        "id,Mstar [1e10 Msun/h],Rstar (Mpc/h)\n007,0.15,0.00225\n010,6,0.0005\n",
        "id,Mstar,Rstar\n,1e9 Msun/h,[pc/h]\n007,1.5,2250\n010,60,500\n",
    ],
)
def test_a_table_saved_another_way_gives_the_same_galaxies(path, text):
    cells, numbers, _ = read(path, text)
    assert cells["id"] == ["007", "010"]
    np.testing.assert_allclose(numbers, NUMBERS, rtol=1e-12)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "no row of column names"),
        ("1e9,2\n2e9,3\n", "no row of column names.*Mstar, Rstar"),
        ("A title of five words\nName,logM,Re\na,9.5,2\n", "has the columns Name, logM, Re, but none of Mstar"),
        ("# made by me\n# name logM Re\na 9.5 2\n", "has the columns name, logM, Re, but"),
        ("id,Mstar,Rstar\n\na,1e9,2\nb,1e9\n", "line 4: 2 cells under 3"),
        ("id,Mstar,Rstar\na,1,5e9,2,25\n", "line 2: 5 cells under 3"),
        ("id Mstar Rstar\nNGC 1 1e9 2\n", "line 2: 4 cells under 3"),
        ('Mstar,Rstar,id\n1e9,2,a\n1e9,2,"b\n1e9,2,c\n', "line 3: a quoted cell does not end"),
        ("id,Mstar,Rstar\na,1e9,2\nTotal,1e9,2\n", "line 3: a row of totals"),
        ("Mstar;Rstar\n1,500;2,250\n", "decimals or thousands"),
        ("Mstar,mstar,Rstar\n1,2,3\n", "'Mstar' and 'mstar' may both be Mstar"),
        ("Mstar [km/s],Rstar\n1,2\n", "Mstar is in 'km/s'"),
        ("Mstar,Rstar" + ",x" * 5000, "over 5,000 columns"),
        ("Mstar,Rstar\n" + "1" * 200_000, "line of over"),
        ("Mstar,Rstar\n1,2\n".encode("utf-16"), "UTF-8"),
        (b"\x1f\x8b\x08", "compressed"),
        (b"PK\x03\x04", "workbook"),
        (b"PAR1 and no more", "damaged"),
        (b"SIMPLE  = and no more", "damaged"),
        ("# %ECSV 1.0\n# ---\n# datatype: 3\nMstar\n1\n", "damaged description"),
        ("# %ECSV 1.0\n# ---\n# datatype:\n# - {name: Mstar}\nRstar\n1\n", "not the columns"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_what_cannot_be_read_with_certainty_is_refused_by_name(path, content, message):
    with pytest.raises(GalpipeError, match=message) as refusal:
        read(path, content)
    assert str(path) in str(refusal.value)


def test_missing_cells_and_text_become_no_number_and_only_text_is_remarked_on(path):
    cells, numbers, notes = read(path, "id,Mstar,Rstar\n#1,1e9,\n#N/A,NA,--\nc,<1e8,2.5\nd,1 000,nan\n")
    assert cells["id"] == ["#1", "#N/A", "c", "d"]
    np.testing.assert_equal(numbers, [[1e9, np.nan], [np.nan] * 2, [np.nan, 2.5], [np.nan] * 2])
    assert len(notes) == 1 and "row 3: '<1e8' in Mstar" in notes[0]


def test_a_point_among_decimal_commas_is_not_guessed_at(path):
    cells, numbers, notes = read(path, "Mstar;Rstar;list\n1,5e9;2,25;1,2\n1e9;1.234;3,4\n")
    np.testing.assert_equal(numbers, [[1.5e9, 2.25], [1e9, np.nan]])
    assert cells == {"Mstar": ["1.5e9", "1e9"], "Rstar": ["2.25", "1.234"], "list": ["1,2", "3,4"]}
    assert "'1.234' in Rstar" in notes[0]


labels = st.text("ab07 ,;\t\"'\n=é-", max_size=6).filter(lambda text: not text.startswith(" "))
rows = st.lists(st.tuples(st.floats(0, 1e15), labels, st.floats(0, 1e3)), min_size=1, max_size=9)


@given(rows, st.sampled_from(",;\t"), st.sampled_from(["\n", "\r\n"]), st.sampled_from([0, 1]), st.integers(1, 4))
def test_any_delimited_table_comes_back_exactly_in_pieces_of_any_size(path, rows, separator, end, quoting, piece):
    text = io.StringIO()
    csv.writer(text, delimiter=separator, lineterminator=end, quoting=quoting).writerows(
        [("Mstar", "id", "Rstar"), *rows]
    )
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(table_module, "PIECE_CELLS", 15 * piece)
        cells, numbers, _ = read(path, text.getvalue())
    assert cells["id"] == [label for _, label, _ in rows]
    assert numbers == [[mass, radius] for mass, _, radius in rows]


@given(st.text('Mstar,;\t "#\n1.e-\0[]', max_size=40))
def test_any_text_is_read_or_refused(path, text):
    try:
        cells, numbers, _ = read(path, "Mstar,Rstar\n" + text)
    except GalpipeError as error:
        assert str(path) in str(error)
    else:
        assert {len(column) for column in cells.values()} == {len(numbers)}


FORMATS = pytest.mark.parametrize("format", ["fits", "parquet", "ascii.ecsv"])


@FORMATS
@given(st.lists(st.tuples(st.floats(1, 1e15), st.floats(0, 1e3)), min_size=1, max_size=5))
def test_any_astropy_table_comes_back_exactly(path, format, rows):
    Table(rows=rows, names=list(WANTED)).write(path, format=format, overwrite=True)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(table_module, "PIECE_CELLS", 30)
        assert read(path)[1] == [list(row) for row in rows]


@FORMATS
def test_units_are_converted_and_other_columns_kept(path, format):
    table = Table({"name": ["007", "NGC  1"], "id": [2**62 + 1, 3], "seen": [True, False]})
    table["RSTAR"] = np.array([2.25e-3, 0.5e-3]) / 0.6711 * u.Mpc
    table["mstar"] = np.array([0.15, 6]) * u.Unit("1e10 Msun / h")  # astropy takes this h for an hour
    table.write(path, format=format, overwrite=True)
    cells, numbers, notes = read(path)
    np.testing.assert_allclose(numbers, NUMBERS)
    assert [cells["name"], cells["id"], cells["seen"]] == [["007", "NGC  1"], [str(2**62 + 1), "3"], ["True", "False"]]
    assert ["h = 0.6711" in note for note in notes] == [False, True]


@FORMATS
def test_a_masked_cell_is_missing(path, format):
    columns = [MaskedColumn([10**9, 2 * 10**9], mask=[0, 1]), MaskedColumn([1.0, 2.0], mask=[1, 0])]
    Table(columns, names=list(WANTED)).write(path, format=format, overwrite=True)
    np.testing.assert_equal(read(path)[1], [[1e9, np.nan], [np.nan, 2]])


def test_parquet_from_arrow_keeps_its_field_units_and_nested_cells(path):
    schema = pa.schema([pa.field("Mstar", pa.int64(), metadata={"unit": "1e9 Msun/h"}), ("xy", pa.list_(pa.int8()))])
    pq.write_table(pa.table([[2], [[1, 2]]], schema=schema), path)
    assert read(path)[:2] == ({"Mstar": ["2"], "xy": ["[1, 2]"]}, [[2e9]])


def test_fits_takes_the_extension_with_the_galaxies_and_refuses_a_tie_or_half_a_file(path):
    galaxies, other = Table({"Mstar": [1e9] * 900, "xy": [[1, 2]] * 900}), Table({"filter": ["g"]})
    fits.HDUList([fits.PrimaryHDU(), *map(fits.table_to_hdu, [other, galaxies])]).writeto(path, overwrite=True)
    assert read(path)[0] == {"Mstar": ["1000000000"] * 900, "xy": ["[1, 2]"] * 900}
    with pytest.raises(GalpipeError, match="incomplete"):
        read(path, path.read_bytes()[:-9000])
    fits.HDUList([fits.PrimaryHDU(), *map(fits.table_to_hdu, [galaxies, galaxies])]).writeto(path, overwrite=True)
    with pytest.raises(GalpipeError, match="2 tables"):
        read(path)


@pytest.mark.parametrize(
    ("name", "unit", "z", "value", "expected"),
    [
        ("Mstar", "solMass", 0, 1e10, 6.711e9),
        ("Mstar", str(u.Msun / littleh), 0, 1e10, 1e10),
        ("Mstar", "10**10 solMass h-1", 0, 2, 2e10),
        ("Mstar", "Msun/h^2", 0, 6.711e9, 1e10),
        ("Mstar", "dex(solMass)", 0, 10, 6.711e9),
        ("Vmax", "m s-1", 0, 2e5, 200),
        ("SFR", "Msun/Gyr", 0, 3e9, 3),
        ("J", "kpc km/s", 1, 1000, 671.1),
        ("Zg", "%", 0, 2, 0.02),
        ("Rt", "Mpc/h", 1, 0.1, 100),
        ("Rt", "ckpc", 1, 100, 67.11),
        ("Rt", "pkpc", 1, 100, 134.22),
        ("Omega_b", "---", 0, 0.049, 0.049),
    ],
)
def test_conversions_worked_by_hand(name, unit, z, value, expected):
    assert conversion(KNOWN.get(name, Property(name)), unit, z)(np.array(float(value))) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("name", "unit"),
    [("Zg", "Zsun"), ("Zg", "dex"), ("Mstar", "dex"), ("V", "mag"), ("V", "km/h"), ("Rt", "arcsec"), ("Rt", "kpc")],
)
def test_ambiguous_units_are_refused(name, unit):
    with pytest.raises(ValueError, match=r"certainty|comoving or physical"):
        conversion(KNOWN.get(name, Property(name)), unit, z=1)


def written(path, cells):
    with csv_writer(path, ["=name", "absent"]) as append:
        append({"=name": pa.array(cells)})
    header, *rows = csv.reader(io.StringIO(path.read_bytes().decode(), newline=""))
    assert header == ["'=name", "absent"] and {absent for _, absent in rows} == {""}
    return [cell for cell, _ in rows]


def test_numbers_and_coordinates_are_written_as_they_are(path):
    cells = [
        "007",
        "-12:30:05",
        "+12 30 05",
        "-1.5e3",
        "-0,5",
        "-12d30m05.2s",
        "+41°16'09\"",
        "+1.5 -2.5",
        "-inf",
        "--",
    ]
    assert written(path, cells) == cells


def test_no_other_text_becomes_a_formula(path):
    cells = ["=1+1", "+SUM(A1)", "-2+3", "@cmd", " =1", "\t=1", "-1+cmd|' /C calc'!A0", "-D1", "-1\n=2", "+1 D1"]
    assert written(path, cells) == [f"'{cell}" for cell in cells]


@given(st.lists(st.text(st.characters(codec="utf-8") | st.sampled_from('",\r\n=-1')), min_size=1))
def test_written_text_gains_at_most_an_apostrophe(path, cells):
    for cell, result in zip(cells, written(path, cells), strict=True):
        assert result in (cell, f"'{cell}") and not result.startswith(("=", "@"))


@given(st.lists(st.floats(width=32, allow_nan=False), min_size=1))
def test_written_numbers_are_exact(path, values):
    assert pd.Series(written(path, np.float32(values))).astype("float32").tolist() == values
