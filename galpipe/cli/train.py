"""The commands that make a model: train and adapt."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from galpipe.cli.common import WORK, Given, SurveyFile, Work
from galpipe.files import check_output
from galpipe.options import parse_values, split_commas

Names = list[str] | None
Out = Annotated[Path, Option(help="The model file to write.")]
GALAXIES, OBSERVATION, NETWORK = "Which galaxies", "How they are observed", "The network"
RECIPES = "the recipe's"


def train(
    out: Out,
    suite: Annotated[
        Names, Option(help="What to train on; several train one model.", show_default="the only suite")
    ] = None,
    work: Work = WORK,
    parameters: Annotated[Names, Option(help="What to infer, with commas.", show_default="Omega_m")] = None,
    given: Annotated[Names, Option(help="Parameters that are known, such as Omega_b.")] = None,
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
        float | None, Option(help="In Msun/h.", show_default="the store's", rich_help_panel=GALAXIES)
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
    recipe: Annotated[str, Option(help="fast or paper.", rich_help_panel=NETWORK)] = "fast",
    width: Annotated[int | None, Option(show_default=RECIPES, rich_help_panel=NETWORK)] = None,
    depth: Annotated[int | None, Option(show_default=RECIPES, rich_help_panel=NETWORK)] = None,
    members: Annotated[int | None, Option(show_default=RECIPES, rich_help_panel=NETWORK)] = None,
    epochs: Annotated[float | None, Option(show_default=RECIPES, rich_help_panel=NETWORK)] = None,
    learning_rate: Annotated[float | None, Option(show_default=RECIPES, rich_help_panel=NETWORK)] = None,
    weight_decay: Annotated[float | None, Option(show_default=RECIPES, rich_help_panel=NETWORK)] = None,
    dropout: Annotated[float | None, Option(show_default=RECIPES, rich_help_panel=NETWORK)] = None,
    jitter: Annotated[float | None, Option(show_default=RECIPES, rich_help_panel=NETWORK)] = None,
    flexibility: Annotated[float | None, Option(show_default=RECIPES, rich_help_panel=NETWORK)] = None,
    tuned: Annotated[
        str | None, Option(help="Take the settings of this study, or model file.", rich_help_panel=NETWORK)
    ] = None,
    seed: Annotated[int, Option(rich_help_panel=NETWORK)] = 0,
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

    from galpipe.analysis.metrics import METRICS
    from galpipe.analysis.scoring import score_mock_surveys, score_on_test_split
    from galpipe.model.training import fit

    model = fit(scope, tuned)
    model.save(out)
    print(f"{model.describe()}\nWrote {out}.")
    for dataset, rows in score_on_test_split(model, scope).groupby("dataset", sort=False):
        print(f"{dataset}: {rows['galaxies'].max():,} galaxies in {rows['simulations'].max()} test simulations")
        for row in rows.query("galaxies > 0").to_dict("records"):
            print(f"  {row['parameter']}: " + ", ".join(f"{metric} {row[metric]:.4g}" for metric in METRICS))
    for row in score_mock_surveys(model, scope).to_dict("records") if like else ():
        print(
            f"Mock surveys, {row['answer']}, {row['of']}: {row['parameter']} is {row['narrowing']:.2f} times "
            f"narrower than the prior, with rmse {row['rmse']:.3g} and chi2 {row['chi2']:.2f}"
        )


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
