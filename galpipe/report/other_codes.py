"""Other codes: each one under the three answers, and where it departs from the training code."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from galpipe import plot
from galpipe.analysis.evaluation import ADAPTED, DEFAULT, PAPERS, Evaluation
from galpipe.analysis.metrics import triple
from galpipe.analysis.results import Results
from galpipe.plot.canvas import GUIDE
from galpipe.plot.labels import plain, symbol
from galpipe.report import style
from galpipe.report.style import Plate

ANSWERS = {PAPERS: "The paper's error bars", DEFAULT: "Default error bars", ADAPTED: "After adaptation"}
HALVES = (
    "Where a code has one simulation ({}), the model is adapted on half of its galaxies and scored on the other half. "
    "That shows only that the offset is removed, and not that the model follows a change of cosmology."
)


def three_answers(results: Results, studies: list[Evaluation]) -> Plate | None:
    pairs = [(study, test) for study in studies for test in study.tests_in("cross_code")]
    if not pairs:
        return None
    figure, grid = style.panels(len(pairs), len(ANSWERS), 1.75, sharex="row", sharey="row")
    numbers, adaptations, halved = [], [], []
    for (study, test), row in zip(pairs, grid, strict=True):
        scores, points = study.table("cross_code", test), study.table("cross_code_points", test)
        for answer, ax in zip(ANSWERS, row, strict=True):
            own = scores[scores["answer"] == answer]
            if own.empty:
                style.note(ax, "not adapted")
                continue
            _panel(ax, study, points[points["answer"] == answer], style.look(results, test)["color"])
            style.write_in(ax, [_line("Galaxies", own.iloc[0]), _line("Simulations", own.iloc[-1])])
            ax.set_ylabel(ax.get_ylabel() if ax is row[0] else "")
            ax.set_xlabel(ax.get_xlabel() if study is pairs[-1][0] and test is pairs[-1][1] else "")
        style.headroom(row[0], 0.22)
        style.row_heading(row[-1], plain(style.dataset_name(test)))
        numbers.append(points.assign(study=study.name))
        halves, adapted_on = scores[["halves", "adapted_on"]].iloc[0]
        if halves:
            halved.append(style.dataset_name(test))
        elif adapted_on:
            adaptations.append(f"For {style.dataset_name(test)} the model is adapted on {adapted_on}.")
        if adapted_on:
            text = "on the other half of its galaxies" if halves else plain(f"on {adapted_on:.40}")
            row[-1].text(0.96, 0.05, text, transform=row[-1].transAxes, ha="right", size="small", color="0.3")
    if halved:
        adaptations.append(HALVES.format(", ".join(halved)))
    for ax, heading in zip(grid[0], ANSWERS.values(), strict=True):
        ax.set_title(heading)
    style.legend_above(figure)
    caption = (
        "Each code (rows) with the error bars that hold for the training code, with the default ones, which allow for "
        "shifts that a whole catalog shares, and with a model adapted to it. Pale bars are the average mean and error "
        "bar of single galaxies (Eq. 9); black points combine all of a simulation's galaxies, and have a wide error "
        "bar where the model finds the catalog out of distribution. Near the middle of the prior, a model that knows "
        "nothing also has a small RMSE, so read it with ε. A row is scored throughout on galaxies that its adaptation "
        f"did not see. {' '.join(adaptations)}"
    )
    return Plate(figure, pd.concat(numbers), caption, [test for _, test in pairs])


def _panel(ax: Axes, study: Evaluation, points: pd.DataFrame, colour: str) -> None:
    name = study.parameter
    single, whole = (points[points["size"] == size] for size in ("1", "all"))
    ends = single["mean"] - single["std"], single["mean"] + single["std"]
    alpha = 0.4 / np.sqrt(single.groupby("truth")["mean"].transform("size"))  # many may share one cosmology
    ax.vlines(single["truth"], *ends, colour, linewidth=6, alpha=alpha.to_numpy())
    ax.plot([], [], color="0.75", linewidth=6, label="Single galaxies")
    whole = whole.rename(columns=dict(zip(("truth", "mean", "std"), triple(name), strict=True)))
    look = {"color": "black", "markersize": 2.5, "label": "Whole simulations"}
    plot.inferred_against_true(whole, name, points="all", prior=study.prior_range(name), ax=ax, **look)


def _line(what: str, scores: pd.Series) -> str:
    return f"{what}: RMSE {scores['rmse']:.3f}, ε {scores['epsilon']:.0%}, χ² {scores['chi2']:.2f}"


def departures(results: Results, studies: list[Evaluation]) -> Plate | None:
    pairs = [(study, test) for study in studies for test in study.tests_in("departures")]
    if not pairs:
        return None
    table = pd.concat(study.table("departures", test).assign(study=study.name) for study, test in pairs)
    longest_first = sorted((study.table("departures", test)["property"] for study, test in pairs), key=len)[::-1]
    names = list(dict.fromkeys(pd.concat(longest_first)))
    figure, ((offset,), (tilt,)) = style.panels(2, 1, 1.7, sharex=True)
    figure.set_figwidth(style.PAGE_WIDTH)
    for index, (study, test) in enumerate(pairs):
        own, look = study.table("departures", test), style.look(results, test)
        x = own["property"].map(names.index) + 0.75 * ((index + 0.5) / len(pairs) - 0.5)
        offset.bar(x, 2 * own["allowed"], 0.7 / len(pairs), -own["allowed"], color=look["color"], alpha=0.2)
        offset.plot(x, own["zero_point"], linestyle="none", markersize=4, label=plain(style.dataset_name(test)), **look)
        tilt.plot(x, own["tilt"], linestyle="none", markersize=4, **look)
    for ax in (offset, tilt):
        ax.axhline(0, **GUIDE)
        ax.use_sticky_edges = False
        ax.vlines(np.arange(len(names) - 1) + 0.5, 0, 1, "0.85", linewidth=0.5, transform=ax.get_xaxis_transform())
        ax.tick_params(axis="x", bottom=False, top=False, labelsize="medium")
    offset.set_ylabel("Offset (dex)")
    tilt.set(ylabel="Tilt (dex per dex of $M_*$)", xlim=(-0.5, len(names) - 0.5))
    tilt.set_xticks(range(len(names)), list(map(symbol, names)))
    trained = " and ".join(dict.fromkeys(study.train for study, _ in pairs))
    style.legend_above(figure, plain(f"Departure from {trained}"))
    caption = (
        f"How far each code's galaxies lie from those of {trained}, at the same cosmology and stellar mass and with "
        "the feedback parameters that match best: the offset at the code's mean stellar mass, and its slope with mass. "
        "Pale bars are one standard deviation of the offsets that the model's default error bars allow for. Exact "
        "zeros are left out. A property that a table defines in another way departs for that reason too."
    )
    return Plate(figure, table, caption, [test for _, test in pairs])
