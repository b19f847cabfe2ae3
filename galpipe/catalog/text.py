"""Text tables as people save them: where the header is, the separator, and the decimal mark."""

import csv
import gzip
import io
import re
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice
from pathlib import Path
from statistics import median_high
from typing import IO, Any

from galpipe.errors import GalpipeError

MAX_LINE = 100_000  # characters
HEAD = 1000  # lines in which to find the header, and then rows in which to find the decimal mark
MAX_TITLES = 50  # lines above the header that are neither empty nor comments
WHITESPACE = " "
SEPARATORS = ("\t", ";", ",", "|", WHITESPACE)

_COMMENT = re.compile(r'[ \t"]*#(?!N/A|[A-Z/0]+[!?])')  # a spreadsheet's #N/A or #DIV/0! starts a row, not a comment
_NUMBER = re.compile(r"[+-]?[.,]?\d[\d.,]*([eE][+-]?\d+)?")
_WITH_COMMA = re.compile(r"[+-]?\d*,\d+([eE][+-]?\d+)?")
_THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2}[,.]\d{3}")
_WITH_POINT = re.compile(r"[+-]?\d*\.\d+([eE][+-]?\d+)?")


@dataclass(frozen=True)
class Dialect:
    separator: str = WHITESPACE  # WHITESPACE stands for any run of blanks and tabs
    decimal: str = "."
    names: tuple[str, ...] = ()  # empty where there is no header
    skip: int = 0  # lines up to and including the header
    commented: bool = False  # the header began with a #

    def split(self, line: str) -> list[str]:
        if self.separator == WHITESPACE:
            if '"' not in line:
                return line.split()
            line = " ".join(line.split())
        return [cell.strip() for cell in next(csv.reader([line], delimiter=self.separator, skipinitialspace=True))]

    def number(self, cell: str) -> float:
        """Raises ValueError for anything but a number written with this table's decimal mark."""
        if "_" in cell or (self.decimal == "," and "." in cell):
            raise ValueError(cell)
        return float(cell.replace(self.decimal, ".").replace("\N{MINUS SIGN}", "-"))

    def rows(self, path: Path) -> Iterator[tuple[int, list[str]]]:
        """The line number and cells of each row under the header, without comments and empty rows."""
        for number, line in islice(enumerate(read_lines(path), start=1), self.skip, None):
            if _holds_data(line):
                yield number, self.split(line)


def is_gzipped(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(2) == b"\x1f\x8b"


@contextmanager
def unpacked(path: Path) -> Iterator[IO[bytes]]:
    """The file's bytes, or those that gzip packed into it."""
    opener: Any = gzip.open if is_gzipped(path) else open
    try:
        with opener(path, "rb") as file:
            yield file
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise GalpipeError(f"{path} is a damaged or incomplete compressed file ({error}). Copy it again.") from error


@contextmanager
def as_utf8(path: Path) -> Iterator[IO[str]]:
    try:
        with unpacked(path) as content, io.TextIOWrapper(content, encoding="utf-8-sig") as file:
            yield file
    except UnicodeDecodeError as error:
        raise GalpipeError(f"{path} is not UTF-8 text ({error.reason}). Save it as UTF-8.") from error


def read_lines(path: Path) -> Iterator[str]:
    with as_utf8(path) as file:
        yield from next_lines(path, file)


def next_lines(path: Path, file: IO[str]) -> Iterator[str]:
    for line in iter(partial(file.readline, MAX_LINE + 1), ""):
        check_line(path, len(line))
        yield line.rstrip("\n")


def check_line(path: Path, length: int) -> None:
    if length > MAX_LINE:
        raise GalpipeError(f"{path} has a line of over {MAX_LINE:,} characters. Is it the right file?")


def sniff(path: Path, known: Callable[[str], object]) -> Dialect:
    """The header is the line with most cells that are `known` column names; titles and comments may lie above it.

    A table with no such line gets a dialect without names.
    """
    lines = list(islice(read_lines(path), HEAD))
    filled = [number for number, line in enumerate(lines, start=1) if _holds_data(line)][: MAX_TITLES + 2]
    lines = lines[: filled[-1]] if filled else lines
    dialect = _header(lines, known) or _headless(lines)
    columns = [index for index, name in enumerate(dialect.names) if known(name)]
    cells = [
        cell
        for _, row in islice(dialect.rows(path), HEAD)
        for index, cell in enumerate(row)
        if index in columns or not columns
    ]
    return replace(dialect, decimal=_decimal_mark(path, cells))


def guess_names(path: Path) -> list[str]:
    """The header of a table whose names are unknown: the fullest line without numbers that is as wide as the rows."""
    lines = list(islice(read_lines(path), HEAD))
    rows = [line for line in lines if _holds_data(line)][: MAX_TITLES + 10]
    if not rows:
        return []
    for separator in SEPARATORS:
        dialect = Dialect(separator)
        width = median_high(len(dialect.split(line)) for line in rows[-3:])
        if width > 1:
            break
    best, best_score = [], (0, False)
    for line in lines:
        cells = dialect.split(_uncommented(line))
        if len(cells) != width:
            continue
        if not any(map(_NUMBER.fullmatch, cells)):
            names = list(dict.fromkeys(cell for cell in cells if cell.strip("-")))
            score = (len(names), _holds_data(line))
            if score > best_score or (score == best_score and not _holds_data(line)):  # the last of equal comments
                best, best_score = names, score
        elif _holds_data(line):
            break
    return best


def _uncommented(line: str) -> str:
    return re.sub(r'^ *("?)#+ *', r"\1", line)


def _holds_data(line: str) -> bool:
    return bool(line.strip(' \t,;|"\N{NO-BREAK SPACE}')) and not _COMMENT.match(line)


def _header(lines: list[str], known: Callable[[str], object]) -> Dialect | None:
    best, best_score, below = None, (0, False, False, False), ""
    for index, line in reversed(list(enumerate(lines))):
        bare = _uncommented(line)
        for separator in SEPARATORS:
            dialect = Dialect(separator, skip=index + 1, commented=bare != line)
            names = dialect.split(bare)
            if recognised := len({name for name in names if known(name)}):
                # Of equal lines, the header is as wide as the row under it, is no comment, and has several cells.
                score = (recognised, len(names) == len(dialect.split(below)), not dialect.commented, len(names) > 1)
                if score > best_score:
                    best, best_score = replace(dialect, names=tuple(names)), score
        below = line if _holds_data(line) else below
    return best


def _headless(lines: list[str]) -> Dialect:
    row = max(filter(_holds_data, lines), key=lambda line: sum(map(str.isdigit, line)), default="")
    if any(_WITH_COMMA.fullmatch(cell) for cell in row.split()) and not set(row) & set(";|"):
        return Dialect()
    return Dialect(next((separator for separator in ";,|" if separator in row), WHITESPACE))


def _decimal_mark(path: Path, cells: list[str]) -> str:
    with_comma = [cell for cell in cells if "," in cell and _WITH_COMMA.fullmatch(cell)]
    if not with_comma:
        return "."
    numbers = (cell for cell in cells if _WITH_COMMA.fullmatch(cell) or _WITH_POINT.fullmatch(cell))
    plain = next((cell for cell in numbers if not _THOUSANDS.fullmatch(cell)), None)
    if plain is None:
        raise GalpipeError(
            f"{path}: the comma in {with_comma[0]!r} may mark decimals or thousands. "
            "Save the numbers with a decimal point and no thousands separators."
        )
    return "," if "," in plain else "."
