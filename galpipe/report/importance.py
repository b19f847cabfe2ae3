"""Figure 3: what each property adds."""

from galpipe import plot
from galpipe.analysis.evaluation import Evaluation
from galpipe.analysis.metrics import FEWEST_SIMULATIONS
from galpipe.analysis.results import Results
from galpipe.plot.labels import plain
from galpipe.report import style
from galpipe.report.style import Plate


def ranking(results: Results, studies: list[Evaluation]) -> Plate | None:
    (study,) = studies
    table = study.ranking_table
    if table is None:
        return None
    figure, ((ax,),) = style.panels(1, 1, 2.7)
    figure.set_figwidth(max(3.5, style.PAGE_WIDTH * len(table) / 14))
    shown = table.drop(columns="synthetic")  # the footer has the mark
    if sum(test.simulations for test in study.own_tests) < FEWEST_SIMULATIONS:
        shown = shown.assign(rmse_low=shown["rmse"], rmse_high=shown["rmse"])
    plot.ranking(shown, ax=ax, color="C5")
    ax.set_title(plain(table["train"].iloc[0]))
    given = f" Every set also holds {table['given'].iloc[0]}." if table["given"].iloc[0] else ""
    caption = (
        "The properties, most important first, by backward elimination with "
        "gradient-boosted trees. A bar is the RMSE with its property and all those on its left, and its number is the "
        "loss of accuracy against using them all (dashed). Sets are chosen on validation simulations; the bars and "
        f"their 95% intervals are from test ones, so a set can beat a larger one by chance.{given}"
    )
    return Plate(figure, table.assign(study=study.name), caption, study.own_tests, method="gradient-boosted trees")
