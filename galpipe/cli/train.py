"""`galpipe train`."""

from pathlib import Path
from typing import Annotated

from typer import Option

from galpipe.cli.common import WORK, Work
from galpipe.errors import GalpipeError
from galpipe.files import writable_folder

Names = list[str] | None


def train(
    suite: Annotated[list[str], Option(help="The suite to train on; several train one model together.")],
    out: Annotated[Path, Option(help="The model file to write.")],
    work: Work = WORK,
    set_: Annotated[str | None, Option("--set", help="Such as LH or SB7.", show_default="the only set, or LH")] = None,
    z: float = 0.0,
    parameters: Annotated[Names, Option(help="What to infer, with commas.", show_default="Omega_m")] = None,
    given: Annotated[Names, Option(help="Parameters that are known, such as Omega_b.")] = None,
    properties: Annotated[Names, Option(help="Such as Mstar,Vmax.", show_default="all 14")] = None,
    recipe: Annotated[str, Option(help="fast or paper.")] = "fast",
    split: Annotated[
        str | None, Option(help="Training, validation and test simulations: 0-767,768-799,800-895.")
    ] = None,
    mass_cut: Annotated[float | None, Option(help="In Msun/h.", show_default="the store's")] = None,
    balance: Annotated[bool, Option(help="Weight simulations equally, rather than galaxies.")] = False,
    epochs: Annotated[float | None, Option(show_default="the recipe's")] = None,
    seed: int = 0,
) -> None:
    """Train one model with default settings, and score it on the test simulations."""
    if out.is_dir():
        raise GalpipeError(f"{out} is a folder. Give --out the name of the model file.")
    if not writable_folder(out.parent):
        raise GalpipeError(f"{out} cannot be written. Give --out a path in a folder of your own.")
    from galpipe.analysis.metrics import scores
    from galpipe.dataset.galaxies import galaxies
    from galpipe.model import training
    from galpipe.store.manifest import Manifest

    lists = {"parameters": parameters, "given": given, "properties": properties}
    names = {key: ",".join(values) for key, values in lists.items() if values}
    options = {
        "recipe": recipe,
        "split": split,
        "mass_cut": mass_cut,
        "balance": balance,
        "epochs": epochs,
        "seed": seed,
    }
    model = training.train(work, ",".join(suite), set_, z, **names, **options)
    model.save(out)
    print(f"{model.describe()}\nWrote {out}.")
    for name in model.card.task.suites:
        dataset = Manifest.read(work).find(name, set_, z)
        test = model.predict(galaxies(work, model.card.task, dataset, "test"), force=True)
        test = test[test["reason"] == ""]
        print(f"{dataset.label}: {len(test):,} galaxies in {test['simulation'].nunique()} test simulations")
        for parameter in model.card.parameters if len(test) else ():
            found = scores(*(test[f"{parameter}{suffix}"].to_numpy() for suffix in ("", "_mean", "_std")))
            print(f"  {parameter}: " + ", ".join(f"{metric} {value:.4g}" for metric, value in found.items()))
