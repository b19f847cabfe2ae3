import csv
import io

import pytest
from hypothesis import given
from hypothesis import strategies as st

from galpipe.catalog.text import MAX_LINE, sniff
from galpipe.errors import GalpipeError

KNOWN = {"Mstar", "Vmax"}.__contains__


@given(
    rows=st.lists(st.tuples(*[st.floats(allow_nan=False, allow_infinity=False)] * 2), min_size=1, max_size=5),
    separator=st.sampled_from(",;\t| "),
    decimal=st.sampled_from(".,"),
    title=st.sampled_from(["", "My galaxies\n", "# Mstar is in Msun/h\n\n", "Vmax, and others;;\n"]),
    comment=st.sampled_from(["", "#", "# "]),
    newline=st.sampled_from(["\n", "\r\n", "\r", "\n\n"]),
    encoding=st.sampled_from(["utf-8", "utf-8-sig"]),
)
def test_numbers_survive_any_way_of_saving(
    tmp_path_factory, rows, separator, decimal, title, comment, newline, encoding
):
    text = io.StringIO()
    cells = [["a name", *(f"{value:.17e}".replace(".", decimal) for value in row)] for row in rows]
    csv.writer(text, delimiter=separator, lineterminator=newline).writerows([["id", "Mstar", "Vmax"], *cells])
    path = tmp_path_factory.getbasetemp() / "saved.txt"
    path.write_bytes((title + comment + text.getvalue()).encode(encoding))

    dialect = sniff(path, KNOWN)
    assert dialect.names == ("id", "Mstar", "Vmax")
    assert [tuple(map(dialect.number, cells[1:])) for _, cells in dialect.rows(path)] == rows


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"Mstar;Vmax\n1,234;120\n", "decimals or thousands"),
        ("Mstar,Vmax\n1,2\n".encode("utf-16"), "UTF-8"),
        (b"x" * (MAX_LINE + 1), "a line of over"),
    ],
    ids=["ambiguous", "utf-16", "endless"],
)
def test_what_cannot_be_read_safely_is_refused(tmp_path, content, cause):
    (tmp_path / "table").write_bytes(content)
    with pytest.raises(GalpipeError, match=cause):
        sniff(tmp_path / "table", KNOWN)


def test_thousands_are_never_read_as_decimals(tmp_path):
    (tmp_path / "table").write_text("Mstar;Vmax\n1.234;0,5\n")
    with pytest.raises(ValueError, match=r"1\.234"):
        sniff(tmp_path / "table", KNOWN).number("1.234")
