import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from galpipe.catalog.text import MAX_LINE
from galpipe.errors import GalpipeError
from galpipe.tables import table
from galpipe.tables.galaxies import open_table, read_pieces
from galpipe.tables.lines import line_blocks
from galpipe.tables.scanning import joined_bytes, may_contain, starts_plainly

CELLS = st.lists(st.text('a7 ,"=é-', max_size=3), max_size=8)


@given(CELLS, st.integers(0, 8), st.integers(0, 8))
def test_the_bytes_of_any_slice_say_what_its_cells_do(cells, start, stop):
    text, cells = pa.array(cells, pa.string())[start:stop], cells[start:stop]
    assert joined_bytes(text).tobytes() == "".join(cells).encode()
    assert may_contain(text, b',"') == any("," in cell or '"' in cell for cell in cells)
    assert starts_plainly(text).tolist() == [cell[:1] in ("a", "7") for cell in cells]


@given(lines=CELLS, end=st.sampled_from(["\n", "\r\n", "\r"]), skip=st.integers(0, 2), rows=st.integers(1, 3))
def test_blocks_of_any_size_hold_every_line_once(tmp_path_factory, lines, end, skip, rows):
    path = tmp_path_factory.getbasetemp() / "lines.txt"
    path.write_bytes("".join(line + end for line in lines).encode())
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(table, "PIECE_CELLS", 15 * rows)
        assert [line for block, _ in line_blocks(path, skip, ["x"]) for line in block.to_pylist()] == lines[skip:]


@pytest.mark.parametrize("letter", ["x", "é"])
def test_a_line_past_the_limit_is_refused_wherever_it_is(tmp_path, letter):
    path = tmp_path / "long.txt"
    path.write_text("1\n" * 5000 + letter * (MAX_LINE - 1) + "\n2\n")
    assert sum(len(block) for block, _ in line_blocks(path, 0, ["x"])) == 5002
    path.write_text("1\n" * 5000 + letter * (MAX_LINE + 1) + "\n2\n")
    with pytest.raises(GalpipeError, match="a line of over"):
        list(line_blocks(path, 0, ["x"]))


def test_a_last_row_is_never_a_piece_alone_however_short_the_lines(tmp_path, monkeypatch):
    monkeypatch.setattr(table, "PIECE_CELLS", 15 * 20)
    path = tmp_path / "flags.csv"
    path.write_text("Mstar,flag\n" + "1,0\n" * 1000)
    block = len(next(open_table(path, ["Mstar"]).pieces())[0])
    path.write_text("Mstar,flag\n" + "1,0\n" * (2 * block + 1))
    pieces = read_pieces(open_table(path, ["Mstar"]), {}, 0, print)
    assert [len(numbers) for _, numbers in pieces] == [block, block + 1]
