"""Journal and CDS tables, IPAC tables and VOTables. astropy reads them whole."""

import io
import re
import warnings
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from itertools import islice
from pathlib import Path

from galpipe.catalog.text import HEAD, read_lines
from galpipe.errors import GalpipeError
from galpipe.tables.binary import read_whole, table_of_galaxies
from galpipe.tables.memory import open_astropy
from galpipe.tables.survey import Layout
from galpipe.tables.table import TableReader

_BYTE_BY_BYTE = re.compile(r"(?i)byte-by-byte description of")
_COLUMN = re.compile(r" *\d+( *- *\d+)? +[AIFE]\d[\d.]* +(?P<unit>\S+) +(?P<label>\S+)")


class Unreadable(GalpipeError):
    """astropy cannot read a file that has the look of a standard format."""


def is_journal(head: Sequence[str]) -> bool:
    """Whether a file's first lines describe its columns byte by byte, as the AAS journals' and the CDS's do."""
    return any(map(_BYTE_BY_BYTE.match, head))


def blank_separated_layout(path: Path) -> Layout | None:
    """For a journal table whose byte ranges are wrong: its labels and units, if blanks alone separate its cells."""
    head = list(islice(read_lines(path), HEAD))
    columns = [match for line in head if (match := _COLUMN.match(line))]
    skip = max((number for number, line in enumerate(head, start=1) if line.startswith("-" * 10)), default=0)
    if not is_journal(head) or {len(line.split()) for line in head[skip:] if line.strip()} != {len(columns)}:
        return None
    labels, units = zip(*((match["label"], match["unit"]) for match in columns), strict=True)
    return Layout(columns=labels, units=units, skip=skip)


def has_readme(path: Path) -> bool:
    """Whether the CDS's ReadMe lies beside the file, and describes it."""
    readme = path.with_name("ReadMe")
    if not readme.is_file():
        return False
    lines = read_whole(readme).decode(errors="replace").splitlines()
    return any(_BYTE_BY_BYTE.match(line) and path.name in re.split(r"[\s,:]+", line) for line in lines)


def is_ipac(head: Sequence[str]) -> bool:
    """Its header has bars between the columns, and its rows have none."""
    lines = [line for line in head if line.strip() and not line.startswith("\\")]
    return bool(lines) and lines[0].startswith("|") and "|" not in lines[-1] and lines[-1][0].isspace()


def open_text(path: Path, format: str, readme: bool = False) -> TableReader:
    """`format` is astropy's name for it."""
    from astropy.io import ascii

    with _failure_explained(path, format.upper(), "give its [layout] in a survey file, as `galpipe inspect` shows"):
        if readme:
            table = ascii.read(path, format=format, guess=False, readme=str(path.with_name("ReadMe")))
        else:
            table = ascii.read(read_whole(path).decode("utf-8-sig").splitlines(), format=format, guess=False)
    keywords = table.meta.get("keywords", {})  # IPAC's
    table.meta = {name: keyword["value"] for name, keyword in keywords.items()}
    return open_astropy(table, str(path))


def open_votable(path: Path, known: Collection[str]) -> TableReader:
    """The table with the most `known` columns."""
    from astropy.io import votable

    content = read_whole(path)
    if re.search(rb"STREAM\s[^>]*href", content):  # astropy would follow the link
        raise GalpipeError(f"{path} only links to its data. Download the VOTable with its rows, or as FITS.")
    with _failure_explained(path, "VOTable", "save it as CSV or FITS"):
        tables = list(votable.parse(io.BytesIO(content), verify="ignore").iter_tables())
        names = {index: [field.name for field in table.fields] for index, table in enumerate(tables)}
        chosen = tables[table_of_galaxies(path, names, known)]
        table = chosen.to_table(use_names_over_ids=True)
    table.meta = {param.name: param.value for param in chosen.params}
    return open_astropy(table, str(path))


@contextmanager
def _failure_explained(path: Path, kind: str, remedy: str) -> Iterator[None]:
    try:
        with warnings.catch_warnings(action="ignore"):  # of units that astropy does not know, which are kept as text
            yield
    except GalpipeError:
        raise
    except Exception as error:  # astropy has no one class for a bad file
        raise Unreadable(
            f"{path} is in the {kind} format, but astropy cannot read it ({error!s:.200}). "
            f"Download it again, or {remedy}."
        ) from error
