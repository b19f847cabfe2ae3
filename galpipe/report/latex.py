"""The page's tables as LaTeX that needs no package."""

import re

from galpipe.report.style import SYNTHETIC
from galpipe.report.tables import TextTable

COMMANDS = {character: f"\\{character}" for character in "&%$#_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": "$<$",
    ">": "$>$",
    "|": "$|$",
    "\n": " ",
    "\r": " ",
    "\N{MINUS SIGN}": "$-$",
    "±": r"$\pm$",
    "≥": r"$\geq$",
    "²": "$^2$",
    "ε": r"$\epsilon$",
    "χ": r"$\chi$",
    "μ": r"$\mu$",
    "\N{GREEK SMALL LETTER SIGMA}": r"$\sigma$",
}


def escaped(text: object) -> str:
    r"""Text that stays text.

    >>> print(escaped(r"Omega_m: χ² < 5%, \input{x}"))
    Omega\_m: $\chi$$^2$ $<$ 5\%, \textbackslash{}input\{x\}
    """
    return str(text).translate(str.maketrans(COMMANDS))


def file_name(table: TextTable, study: str = "") -> str:
    words = re.findall(r"[a-z0-9]+", table.title.lower().replace("'", ""))
    return f"tables/{'-'.join([study, *words] if study else words)}.tex"


def latex(table: TextTable, synthetic: bool) -> str:
    # The empty braces keep a first cell that starts with [ or * from being read as an option of the line break.
    heading, *rows = (
        "{}" + " & ".join(map(escaped, cells)) + r" \\" for cells in (table.rows[0], *(r.values() for r in table.rows))
    )
    caption = " ".join(filter(None, [f"{table.title}.", table.note, SYNTHETIC if synthetic else ""]))
    lines = [
        r"\begin{table*}",
        r"\centering\footnotesize",
        rf"\caption{{{escaped(caption)}}}",
        rf"\begin{{tabular}}{{{'l' * len(table.rows[0])}}}",
        *(r"\hline", heading, r"\hline", *rows, r"\hline"),
        r"\end{tabular}",
        r"\end{table*}",
    ]
    return "\n".join(lines) + "\n"
