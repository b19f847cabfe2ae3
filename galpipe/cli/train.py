"""The commands that make a model: train and adapt."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from galpipe.cli.common import WORK, Given, SurveyFile, Work
from galpipe.files import check_output
from galpipe.options import parse_values, split_commas

if TYPE_CHECKING:
    from galpipe.dataset.scope import Scope
    from galpipe.model.model import Model

Names = list[str] | None
Out = Annotated[Path, Option(help="The model file to write.")]
GALAXIES, OBSERVATION, NETWORK = "Which galaxies", "How they are observed", "The network"


def _setting(meaning: str) -> Any:
    return Option(help=meaning, show_default="the recipe's", rich_help_panel=NETWORK)


def train(
    out: Out,
    suite: Annotated[
        Names, Option(help="What to train on; several train one model.", show_default="the only suite")
    ] = None,
    work: Work = WORK,
    parameters: Annotated[Names, Option(help="What to infer, with commas.", show_default="Omega_m")] = None,
    given: Annotated[Names, Option(help="Parameters that the model is told, such as Omega_b.")] = None,
    properties: Annotated[
        Names, Option(help="Such as Mstar,Vmax.", show_default="the paper's 14, or a table's")
    ] = None,
    set_: Annotated[
        str | None,
        Option("--set", help="Such as LH or SB7.", show_default="the only set, or LH", rich_help_panel=GALAXIES),
    ] = None,
    z: Annotated[
        Names, Option(help="A redshift, or several: 0,1,2.", show_default="0", rich_help_panel=GALAXIES)
    ] = None,
    select: Annotated[
        Names, Option(help='Such as "SFR>0,central=1,SFR/Mstar>1e-11".', rich_help_panel=GALAXIES)
    ] = None,
    mass_cut: Annotated[
        float | None,
        Option(help="The least stellar mass, in Msun/h.", show_default="ingest's", rich_help_panel=GALAXIES),
    ] = None,
    split: Annotated[
        str | None,
        Option(help="Training, validation and test simulations: 0-767,768-799,800-895.", rich_help_panel=GALAXIES),
    ] = None,
    split_seed: Annotated[int, Option(help="Draws another default split.", rich_help_panel=GALAXIES)] = 0,
    balance: Annotated[
        bool, Option(help="Weight simulations equally, not galaxies.", rich_help_panel=GALAXIES)
    ] = False,
    errors: Annotated[Names, Option(help="Measurement errors in dex: Mstar=0.1.", rich_help_panel=OBSERVATION)] = None,
    floors: Annotated[Names, Option(help="Detection limits: SFR=1e-3.", rich_help_panel=OBSERVATION)] = None,
    systematics: Annotated[
        Names, Option(help="Shifts that a catalog may share, in dex: Mstar=0.2.", rich_help_panel=OBSERVATION)
    ] = None,
    like: Annotated[
        Path | None,
        Option(help="Train for this table: its properties, errors, gaps and limits.", rich_help_panel=OBSERVATION),
    ] = None,
    survey: SurveyFile = None,
    recipe: Annotated[str, Option(help="fast, or paper for the paper's own method.", rich_help_panel=NETWORK)] = "fast",
    width: Annotated[int | None, _setting("Units in each hidden layer.")] = None,
    depth: Annotated[int | None, _setting("Hidden layers.")] = None,
    members: Annotated[int | None, _setting("Networks in the ensemble.")] = None,
    epochs: Annotated[float | None, _setting("Passes over the training galaxies.")] = None,
    learning_rate: Annotated[float | None, _setting("The highest that the schedule reaches.")] = None,
    weight_decay: Annotated[float | None, _setting("AdamW's weight decay.")] = None,
    dropout: Annotated[float | None, _setting("The share of units that are dropped.")] = None,
    jitter: Annotated[float | None, _setting("How far galaxies are moved to nearby parameters.")] = None,
    flexibility: Annotated[float | None, _setting("Of the posterior's shape, from 0 to 1.")] = None,
    tuned: Annotated[
        str | None, Option(help="Take the settings of this study, or model file.", rich_help_panel=NETWORK)
    ] = None,
    seed: Annotated[int, Option(help="Of the first weights and the batches.", rich_help_panel=NETWORK)] = 0,
) -> None:
    """Train one model without a search, and score it on the test simulations."""
    check_output(out, filter(None, [like, survey]))
    lists = {
        "suites": suite,
        "z": z,
        "parameters": parameters,
        "given": given,
        "properties": properties,
        "select": select,
    }
    options = {name: split_commas(items) for name, items in lists.items() if items} | {
        "set": set_,
        "mass_cut": mass_cut,
        "split": split,
        "split_seed": split_seed,
        "balance": balance,
        "errors": parse_values(errors or [], "--errors", "Mstar=0.1"),
        "floors": parse_values(floors or [], "--floors", "SFR=1e-3"),
        "systematics": parse_values(systematics or [], "--systematics", "Mstar=0.2"),
        "like": like,
        "survey": survey,
        "recipe": recipe,
        "width": width,
        "depth": depth,
        "members": members,
        "epochs": epochs,
        "learning_rate": learning_rate,
        "weight_decay": weight_decay,
        "dropout": dropout,
        "jitter": jitter,
        "flexibility": flexibility,
        "seed": seed,
    }
    from galpipe.dataset.sources import scope_of

    scope = scope_of(work, options, "galpipe train")

    from galpipe.model.training import fit  # only now, so that a mistake is refused before torch loads

    model = fit(scope, tuned)
    model.save(out)
    print(f"{model.describe()}\nWrote {out}.")
    _print_scores(model, scope)


def adapt(
    model: Annotated[Path, Argument(help="A model file.")],
    table: Annotated[Path, Argument(help="The new code's galaxies, with `simulation` and the true parameters.")],
    out: Out,
    work: Work = WORK,
    given: Given = None,
    suite: Annotated[str | None, Option(help="The new code's name, by which its catalogs will be known.")] = None,
) -> None:
    """Carry a model to a new code, from one or more of its simulations. --work has the model's training galaxies."""
    check_output(out, [model, table])
    known = parse_values(given or [], "--given", "Omega_b=0.049")
    import galpipe

    adapted = galpipe.adapt(galpipe.Model.load(model), table, work, given=known, suite=suite)
    adapted.save(out)
    print(f"{adapted.describe()}\nWrote {out}. For that code's galaxies, predict with --same-code.")


def _print_scores(model: "Model", scope: "Scope") -> None:
    from galpipe.analysis.metrics import METRICS
    from galpipe.analysis.scoring import score_mock_surveys, score_on_test_split

    for dataset, rows in score_on_test_split(model, scope).groupby("dataset", sort=False):
        print(f"{dataset}: {rows['galaxies'].max():,} galaxies in {rows['simulations'].max()} test simulations")
        for row in rows.query("galaxies > 0").to_dict("records"):
            print(f"  {row['parameter']}: " + ", ".join(f"{metric} {row[metric]:.4g}" for metric in METRICS))
    for row in score_mock_surveys(model, scope).to_dict("records") if scope.likeness else ():
        print(
            f"Mock surveys, {row['answer']}, {row['of']}: {row['parameter']} is {row['narrowing']:.2f} times "
            f"narrower than the prior, with rmse {row['rmse']:.3g} and chi2 {row['chi2']:.2f}"
        )
