"""Tables as journals, VizieR, IRSA and the Virtual Observatory serve them."""

import gzip

import numpy as np
import pytest
from astropy import units as u
from astropy.table import MaskedColumn, Table
from hypothesis import given, settings
from hypothesis import strategies as st

from galpipe.catalog.properties import KNOWN
from galpipe.errors import GalpipeError
from galpipe.tables import binary
from galpipe.tables.galaxies import open_table, read_galaxies
from galpipe.tables.units import conversion

H = 0.6711
RULE = "-" * 80
DESCRIPTION = f"""Title: Some galaxies
{"=" * 80}
Byte-by-byte Description of file: table1.dat
{RULE}
   Bytes Format Units     Label  Explanations
{RULE}
   1-  3 A3     ---       Name   Name
   5-  8 F4.1   10+9Msun  Mstar  Stellar mass
  10- 13 F4.1   [Msun/yr] SFR    ? Star formation rate, on a line that
                                  runs on
{RULE}
"""
ROWS = "N 1  2.0 -1.0\nN 2 30.0\n"
VOTABLE = """<?xml version="1.0"?><VOTABLE version="{}"><RESOURCE>
<TABLE><FIELD name="filter" datatype="int"/></TABLE>
<TABLE><FIELD name="Name" datatype="char" arraysize="*"/>
<FIELD ID="col2" name="Mstar" datatype="int" unit="{}"/><FIELD name="SFR" datatype="float" unit="{}"/>
<DATA><TABLEDATA><TR><TD>N 1</TD><TD>2</TD><TD>-1</TD></TR><TR><TD>N 2</TD><TD>30</TD><TD/></TR></TABLEDATA></DATA>
</TABLE></RESOURCE></VOTABLE>"""
FILES = {
    "journal": DESCRIPTION + ROWS,
    "vizier": "#RESOURCE=yCat\n#Column\tMstar\t(F4.1)\tmass\n\nName\tMstar\tSFR\n \t10+9Msun\t[Msun/yr]\n"
    "---\t----\t----\nN 1\t 2.0\t-1.0\nN 2\t30.0\t    \n\n",
    "ipac": "\\fixlen = T\n|Name|  Mstar |          SFR|\n|char|  double|       double|\n"
    "|    |1e9 Msun| log(Msun/yr)|\n|null|    null|          -99|\n N 1       2.0          -1.0\n"
    " N 2      30.0           -99\n",
    "votable 1.3": VOTABLE.format("1.3", "10+9solMass", "[solMass/yr]"),
    "votable 1.4": VOTABLE.format("1.4", "10**9solMass", "log(solMass.yr**-1)"),
}


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return tmp_path_factory.mktemp("downloads") / "galaxies"


def assert_the_two_galaxies(path):
    found = read_galaxies(path)
    assert found["Name"].tolist() == ["N 1", "N 2"]
    np.testing.assert_allclose(found[["Mstar", "SFR"]], [[2e9 * H, 0.1], [3e10 * H, np.nan]])


@pytest.mark.parametrize("pack", [bytes, gzip.compress], ids=["plain", "gzip"])
@pytest.mark.parametrize("kind", FILES)
def test_each_standard_gives_the_same_galaxies(path, kind, pack):
    path.write_bytes(pack(FILES[kind].encode()))
    assert_the_two_galaxies(path)


def test_a_cds_table_is_read_by_the_readme_beside_it(tmp_path):
    (tmp_path / "ReadMe").write_text(DESCRIPTION)
    (tmp_path / "table1.dat").write_text(ROWS)
    (tmp_path / "mine.csv").write_text("Mstar\n1e9\n")
    assert_the_two_galaxies(tmp_path / "table1.dat")
    assert read_galaxies(tmp_path / "mine.csv")["Mstar"].tolist() == [1e9]


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("format", ["votable", "ascii.ipac", "ascii.ecsv", "fits"])
@settings(max_examples=10)
@given(st.lists(st.tuples(st.floats(1, 1e15), st.floats(0, 1e6), st.booleans()), min_size=1, max_size=5), st.booleans())
def test_whatever_astropy_writes_comes_back_packed_or_not(path, format, rows, packed):
    masses, speeds, gaps = zip(*rows, strict=True)
    table = Table({"Mstar": masses * u.Msun, "Vmax": MaskedColumn(speeds, mask=gaps, unit="m/s")})
    table.write(path, format=format, overwrite=True)
    if packed:
        path.write_bytes(gzip.compress(path.read_bytes()))
    expected = [np.multiply(masses, H), np.where(gaps, np.nan, speeds) / 1000]
    np.testing.assert_allclose(read_galaxies(path).T, expected, rtol=1e-12, atol=1e-300)


@given(st.sampled_from(sorted(FILES)), st.integers(0, 600), st.integers(1, 40), st.booleans())
def test_a_damaged_file_is_read_or_refused_by_name(path, kind, start, length, packed):
    content = gzip.compress(FILES[kind].encode(), mtime=0) if packed else FILES[kind].encode()
    path.write_bytes(content[:start] + content[start + length :])
    try:
        read_galaxies(path)
    except GalpipeError as error:
        assert str(path) in str(error)


@given(
    st.sampled_from(["[{}]", "dex({})", "log({})", "log10({})"]),
    st.sampled_from([("Mstar", "Msun/h", 1), ("Mstar", "10+10solMass", 1e10 * H), ("Vmax", "m.s-1", 1e-3)]),
    st.floats(-5, 15),
)
def test_every_spelling_of_a_logarithm(spelling, case, value):
    name, unit, factor = case
    assert conversion(KNOWN[name], spelling.format(unit), 0)(np.array(value)) == pytest.approx(factor * 10**value)


@pytest.mark.parametrize("unit", ["ln(Msun)", "[[Msun]]", "log(dex(Msun))", "mag(Msun)", "[-]", "[Sun]", "log"])
def test_other_logarithms_are_refused(unit):
    for name in ("Mstar", "Zstar"):
        with pytest.raises(ValueError, match="certainty"):
            conversion(KNOWN[name], unit, 0)


def test_brackets_are_plain_on_every_unit_and_refused_on_some(path):
    path.write_text("Vmax,SFR,Zg\n[km/s],[Msun/yr],-\n100,0.5,0.01\n")
    assert read_galaxies(path).iloc[0].tolist() == [100, 0.5, 0.01]
    path.write_text("Vmax,SFR\nkm/s,[Msun/yr]\n100,0.5\n")
    with pytest.raises(GalpipeError, match=r"line 2.*Write dex\(Msun/yr\)"):
        read_galaxies(path)


def test_links_are_not_followed_and_size_is_limited(path, monkeypatch):
    path.write_text(FILES["votable 1.3"].replace("<TABLEDATA>", '<BINARY><STREAM href="rows.bin"/></BINARY>'))
    with pytest.raises(GalpipeError, match="only links"):
        read_galaxies(path)
    monkeypatch.setattr(binary, "MAX_WHOLE", 100)
    with pytest.raises(GalpipeError, match="over 100 bytes"):
        read_galaxies(path)


def test_real_journal_tables(real_data):
    assert len(open_table(real_data / "observed/apjsac17f3t4_mrt.txt", KNOWN).frame()) == 90
    with pytest.raises(GalpipeError, match="astropy cannot read it"):  # its byte ranges are wrong
        open_table(real_data / "observed/SPARC_Lelli2016c.mrt", KNOWN)
