import pytest
from hypothesis import given
from hypothesis import strategies as st

from galpipe.catalog.layout import COMMON_SNAPSHOTS, REDSHIFTS, info_path, nearest, snapshot, table_path
from galpipe.errors import GalpipeError


@pytest.mark.parametrize(
    ("suite", "z", "expected"),
    [("astrid", 1, (61, 1.0)), ("SIMBA", 1, (60, 1.05)), ("SIMBA", 0.99, (62, 0.95)), ("SIMBA", 3, (32, 3.01))],
)
def test_snapshot(suite, z, expected):
    assert snapshot(suite, z) == expected


def test_a_redshift_without_a_snapshot_is_refused():
    with pytest.raises(GalpipeError, match=r"no snapshot within 0\.1 of z = 4\.5"):
        snapshot("SIMBA", 4.5)


@given(st.lists(st.integers(0, 100)), st.integers(0, 100))
def test_nearest_follows_its_rule_in_whole_hundredths(held, z):
    expected = next((z + step for distance in range(11) for step in (distance, -distance) if z + step in held), None)
    assert nearest([found / 100 for found in held], z / 100) == (None if expected is None else expected / 100)


def test_snapshots_match_the_published_table(real_data):
    lines = (real_data / "params/redshift_table.txt").read_text().splitlines()
    rows = [line.replace("|", " ").split() for line in lines if line.startswith("|")][1:]
    assert tuple(float(row[0]) for row in rows) == REDSHIFTS
    assert tuple(int(row[4]) for row in rows if row[2] != "---") == COMMON_SNAPSHOTS


def test_file_names_are_the_public_ones(real_data):
    for path in (table_path("Swift-EAGLE", "LH"), info_path("IllustrisTNG", "SB28"), info_path("SIMBA", "SB28")):
        assert (real_data / "params" / path.name).exists()
