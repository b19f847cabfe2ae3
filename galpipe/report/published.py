"""The numbers that the paper reports, beside those of any study that repeats its experiment on real galaxies."""

from collections.abc import Iterator

from galpipe.analysis.cuts import PAPERS_CUT
from galpipe.analysis.evaluation import Evaluation
from galpipe.analysis.formatting import with_interval, with_removed
from galpipe.analysis.results import Results
from galpipe.catalog.properties import MASS_CUT, PROPERTIES
from galpipe.report.tables import TextTable

DATASET = "Astrid LH z=0"
PARAMETERS = 6
TOP_FIVE = "Mstar, Mg, Vmax, Zstar, Mt"
OUTLIERS = {"IllustrisTNG": "11%", "SIMBA": "26%", "Astrid": "under 1%", "Magneticum": "30%"}


def beside_the_paper(results: Results) -> TextTable:
    rows = [
        {
            "Quantity": quantity,
            "The paper's": theirs,
            "This run": ours,
            "Study": study.name,
            "Recipe": study.spec.recipe,
        }
        for study in filter(_repeats_the_paper, results.studies)
        for quantity, theirs, ours in _comparisons(study)
    ]
    note = f"For models trained on {DATASET}. The paper is Echeverri-Rojas et al. 2023, arXiv:2304.06084."
    return TextTable("Beside the paper", note, rows)


def _repeats_the_paper(study: Evaluation) -> bool:
    spec = study.spec
    as_published = set(spec.properties) == set(PROPERTIES) and not (spec.errors or spec.floors or spec.given)
    same_galaxies = [test.label for test in study.own_tests] == [DATASET] and study.mass_cut == MASS_CUT
    return as_published and same_galaxies and study.parameter == "Omega_m" and not study.synthetic


def _comparisons(study: Evaluation) -> Iterator[tuple[str, str, str]]:
    if len(study.spec.parameters) == PARAMETERS:
        scores = study.scores(study.own_tests[0])
        yield "ε of Omega_m, inferring six parameters", "about 11%", with_interval(scores, "epsilon")
        yield "R² of Omega_m, inferring six parameters", "0.842", with_interval(scores, "r2")
    if (ranking := study.ranking_table) is not None:
        yield "The top five properties", TOP_FIVE, ", ".join(ranking["property"][:5])
        fifth = ranking.assign(simulations=study.own_tests[0].simulations).iloc[4]
        yield "Loss of accuracy with those five", "about 30%", with_interval(fifth, "loss_percent")
    if len(study.spec.parameters) == 1:
        for test in study.compared_tests:
            if test.suite in OUTLIERS and test.set == "LH":
                removed = with_interval(with_removed(study.scores(test, PAPERS_CUT)), "removed")
                yield f"{test.suite} galaxies with χ² ≥ 7", OUTLIERS[test.suite], removed
