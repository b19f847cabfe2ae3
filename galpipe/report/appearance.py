"""How the figures look: galpipe's own style, under any of the user's."""

from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple, Self

import matplotlib
import matplotlib.style

from galpipe.errors import GalpipeError

# Okabe and Ito's palette. Markers repeat the distinction for readers in grey.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")

RC: dict[Any, Any] = {
    "axes.prop_cycle": f"cycler(color={[colour.lstrip('#') for colour in COLOURS]})",
    "font.family": "STIXGeneral",
    "mathtext.fontset": "stix",
    "font.size": 9,
    "axes.titlesize": "medium",
    "figure.titlesize": 10,
    "legend.fontsize": 8,
    "legend.frameon": False,
    "axes.linewidth": 0.6,
    "lines.linewidth": 1.2,
    "lines.markersize": 3,
    "xtick.labelsize": 8,
    "ytick.labelsize": 8,
    "xtick.direction": "in",
    "ytick.direction": "in",
    "xtick.top": True,
    "ytick.right": True,
    "figure.dpi": 200,
    "axes.titley": 1.0,  # or each drawing measures the labels again to place the title
    "pdf.fonttype": 42,  # journals refuse Type 3
}


class Appearance(NamedTuple):
    rc: dict[Any, Any] = RC
    footer: bool = True

    @classmethod
    def of(cls, style: str | PathLike[str] | None, footer: bool) -> Self:
        return cls(RC if style is None else RC | _read_style(style), footer)


def _read_style(style: str | PathLike[str]) -> dict[Any, Any]:
    if Path(style).is_file():
        try:
            rc = dict(matplotlib.rc_params_from_file(Path(style), fail_on_error=True, use_default_template=False))
        except (ValueError, KeyError) as error:
            raise GalpipeError(f"{style} is not a valid matplotlib style ({error}). Correct that line.") from error
        if not rc:
            raise GalpipeError(f"{style} sets nothing that matplotlib knows. Write lines such as `font.size: 11`.")
    elif style in matplotlib.style.available:
        rc = dict(matplotlib.style.library[str(style)])
    else:
        raise GalpipeError(f"{style} is neither a file nor one of matplotlib's styles, such as ggplot. Check its name.")
    if rc.get("text.usetex"):
        raise GalpipeError(f"{style} sets text.usetex, but the figures' labels are not LaTeX. Remove that line.")
    return rc
