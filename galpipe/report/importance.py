"""Figure 3: what each property adds."""

from galpipe.analysis.results import Evaluation, Results
from galpipe.report import style
from galpipe.report.style import Plate, symbol
from galpipe.report.text import number


def ranking(results: Results, studies: list[Evaluation]) -> Plate | None:
    (study,) = studies
    table = results.ranking(study)
    if table is None:
        return None
    figure, ((ax,),) = style.panels(1, 1, 2.7)
    figure.set_figwidth(max(3.5, style.PAGE_WIDTH * len(table) / 14))
    ax.bar(table["rank"], table["rmse"], 0.82, color=style.COLOURS[5])
    ax.vlines(table["rank"], table["rmse_low"], table["rmse_high"], color="black", linewidth=0.8)
    ax.axhline(table["rmse"].iloc[-1], **style.GUIDE)
    for rank, loss in zip(table["rank"], table["loss_percent"], strict=True):
        ax.annotate(number(loss, "loss_percent"), (rank, 0), (0, 6), textcoords="offset points", ha="center", size=7.5)
    ax.set_xticks(table["rank"], [("+" if n else "") + symbol(name) for n, name in enumerate(table["property"])])
    ax.tick_params(axis="x", bottom=False, top=False, labelsize=9)
    ax.set(
        title=style.plain(table["train"].iloc[0]),
        xlabel="Property, added to all those on its left",
        ylabel=f"RMSE of {symbol(study.parameter)}",
        xlim=(0.4, len(table) + 0.6),
    )
    given = f" Every set also holds {table['given'].iloc[0]}." if table["given"].iloc[0] else ""
    caption = (
        "The properties, most important first, by backward elimination with "
        "gradient-boosted trees. A bar is the RMSE with its property and all those on its left, and its number is the "
        "loss of accuracy against using them all (dashed). Sets are chosen on validation simulations; the bars and "
        f"their 95% intervals are from test ones, so a set can beat a larger one by chance.{given}"
    )
    return Plate(figure, table.assign(study=study.name), caption, method="gradient-boosted trees")
