"""`galpipe.train`."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from os import PathLike
from pathlib import Path

from rich.console import Console
from rich.progress import Progress

from galpipe import paths
from galpipe.dataset.galaxies import TrainingData
from galpipe.dataset.scope import Scope
from galpipe.dataset.sources import WorkOrTable, scope_of
from galpipe.errors import GalpipeError
from galpipe.model.fitting import assemble
from galpipe.model.model import Model
from galpipe.model.training_set import TrainingSet
from galpipe.nn.borrowing import borrowed_device
from galpipe.nn.recipe import FAST, Settings, recipe_named
from galpipe.nn.trainer import Report
from galpipe.tables.galaxies import Source
from galpipe.tables.survey import SurveySource

Names = str | Sequence[str]


def train(
    work_or_table: WorkOrTable,
    suite: Names | None = None,
    set: str | None = None,
    z: float | Sequence[float] | None = None,
    *,
    parameters: Names = "Omega_m",
    given: Names = (),
    properties: Names = (),
    select: str = "",
    mass_cut: float | None = None,
    errors: Mapping[str, float] | None = None,
    floors: Mapping[str, float] | None = None,
    systematics: Mapping[str, float] | None = None,
    like: "Source | None" = None,
    survey: SurveySource = None,
    balance: bool = False,
    split: str | None = None,
    split_seed: int = 0,
    recipe: str = "fast",
    seed: int = 0,
    epochs: float | None = None,
    width: int | None = None,
    depth: int | None = None,
    members: int | None = None,
    learning_rate: float | None = None,
    weight_decay: float | None = None,
    dropout: float | None = None,
    jitter: float | None = None,
    flexibility: float | None = None,
    tuned: str | PathLike[str] | Model | None = None,
    progress: bool = True,
) -> Model:
    """Train one model, without a search. Names may come as a list, or as one text with commas.

    Args:
        work_or_table: A work folder; or a DataFrame, an astropy Table or the path of a table, which has `simulation`,
            the parameters and any properties.
        suite: The suite to train on, or several to train one model together. By default, the only one.
        set: Such as "LH" or "SB7". By default the suite's only set, or else LH.
        z: The redshift, by default 0. A model of several is given each galaxy's.
        parameters: What to infer.
        given: Parameters that are known, such as "Omega_b".
        properties: What to infer from. By default the paper's 14, or all that a table has.
        select: Conditions that every galaxy meets, such as "SFR>0,central=1,SFR/Mstar>1e-11".
        mass_cut: The least stellar mass, in Msun/h. By default the store's.
        errors: Measurement errors in dex, such as `{"Mstar": 0.1}`.
        floors: Detection limits, each in its property's unit. A value under its floor is seen as zero.
        systematics: How far another code, or a survey, may shift a property for all its galaxies, in dex.
            "h" shifts all that carry h. Those not named keep the sizes of docs/method.md.
        like: A survey's table, as a path, DataFrame or astropy Table. The model gets its properties, and is trained
            with its errors, gaps, limits and distribution of stellar mass. State its other cuts with `select`.
        survey: The survey file that says how to read that table, or a dict of its content.
        balance: Weight simulations equally, rather than galaxies.
        split: The training, validation and test simulations, such as "0-767,768-799,800-895".
            By default one in 20 validates and one in 20 tests.
        split_seed: Draws another default split.
        recipe: "fast", or "paper" for the paper's own method.
        seed: Of the first weights and of the batches.
        epochs: Passes over the training galaxies. This and the settings below default to the recipe's.
        width: Units in each hidden layer.
        depth: Hidden layers.
        members: Networks in the ensemble.
        learning_rate: The highest that the schedule reaches.
        weight_decay: AdamW's.
        dropout: The share of units that are dropped.
        jitter: How far training galaxies are moved to nearby parameters: see docs/method.md.
        flexibility: Of the posterior's shape, from 0 for a cut log-normal to 1.
        tuned: A study of the work folder, or a model, whose settings stand in for the recipe's.
        progress: Show a progress bar, in a terminal or a notebook.
    """
    options = dict(locals())  # each is a field of the task, but for these
    del options["work_or_table"], options["suite"], options["tuned"], options["progress"]
    return fit(scope_of(work_or_table, {"suites": suite, **options}, "train"), tuned, progress)


def fit(scope: Scope, tuned: str | PathLike[str] | Model | None = None, progress: bool = True) -> Model:
    task, recipe = scope.task, recipe_named(scope.task.recipe)
    if tuned is not None:
        recipe = replace(recipe, defaults=_tuned_settings(tuned, scope))
    with borrowed_device() as device:
        training_set = TrainingSet.of(TrainingData.read(scope), device)
        trainer = training_set.trainer(recipe.settings(dict(task)), task.seed)
        with _progress_bar(trainer.laps, progress) as report:
            trainer.run(report)
            return assemble(trainer, training_set)


def _tuned_settings(tuned: str | PathLike[str] | Model, scope: Scope) -> Settings:
    if not isinstance(tuned, Model):
        tuned = Model.load(tuned if Path(tuned).is_file() else paths.model(scope.manifest.work, str(tuned)))
    if tuned.card.task.recipe != scope.task.recipe:
        raise GalpipeError(f"Those settings were tuned for the {tuned.card.task.recipe} recipe. Train with that one.")
    if tuned.card.is_of_format_1 and scope.task.recipe == FAST.name:
        raise GalpipeError("Those settings were tuned for an earlier fast recipe. Launch the study again.")
    return tuned.card.settings


@contextmanager
def _progress_bar(laps: int, shown: bool) -> Iterator[Report]:
    console = Console(stderr=True)
    shown = shown and (console.is_terminal or console.is_jupyter)
    with Progress(console=console, transient=True, disable=not shown, redirect_stdout=False) as bar:
        training = bar.add_task("Training", total=laps + 1)

        def report(lap: int, loss: float) -> None:
            stage = "Training" if lap + 1 < laps else "Calibrating"
            bar.update(training, completed=lap + 1, description=f"{stage} (validation loss {loss:.3f})")

        yield report
