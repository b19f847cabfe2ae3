"""`galpipe predict`."""

import re
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from galpipe.cli.common import Given, SurveyFile
from galpipe.errors import GalpipeError
from galpipe.files import check_output
from galpipe.options import parse_values, split_commas
from galpipe.wording import silent

if TYPE_CHECKING:
    import pandas as pd


def predict(
    model: Annotated[Path, Argument(help="A model file.")],
    files: Annotated[list[Path], Argument(help="SUBFIND catalogs, or tables in any usual format.")],
    out: Annotated[Path, Option(help="The file to write: CSV, Parquet, FITS or ECSV, by its name.")],
    given: Given = None,
    combine: Annotated[bool, Option("--combine", help="One answer for each file, from all its galaxies.")] = False,
    by: Annotated[str | None, Option(help="With --combine: one answer for each value of this column.")] = None,
    whole: Annotated[bool, Option("--whole", help="Read all the chunks of each catalog named.")] = False,
    force: Annotated[bool, Option("--force", help="Take catalogs at a redshift other than the model's.")] = False,
    same_code: Annotated[
        bool | None,
        Option(
            "--same-code/--other-code",
            help="Whether the galaxies come from the code that the model was trained on, or adapted to.",
            show_default="only a catalog in a CAMELS tree, of such a suite",
        ),
    ] = None,
    survey: SurveyFile = None,
    quantiles: Annotated[str, Option(help="Add these quantiles of each parameter: 0.16,0.84.")] = "",
    prior: Annotated[
        str | None, Option(help="uniform, or a Gaussian: Omega_m=0.31+-0.02.", show_default="the training galaxies'")
    ] = None,
    likelihood: Annotated[Path | None, Option(help="With --combine: also write the likelihood on a grid.")] = None,
) -> None:
    """Infer the model's parameters, with error bars, from each galaxy or from many together."""
    if not combine and (by is not None or likelihood):
        raise GalpipeError("--by and --likelihood are for whole catalogs. Add --combine, or drop them.")
    if likelihood and (by is not None or len(files) > 1):
        raise GalpipeError("--likelihood is of one catalog. Name one file, without --by.")
    reading = {"same_code": same_code, "survey": survey, "force": force, "whole": whole}
    known = parse_values(given or [], "--given", "Omega_b=0.049")
    options: dict[str, Any] = reading | {"quantiles": _parse_quantiles(quantiles), "prior": _parse_prior(prior)}
    inputs = [model, *files, *filter(None, [survey])]
    check_output(out, inputs)
    if likelihood:
        check_output(likelihood, inputs)
        if likelihood.resolve() == out.resolve():
            raise GalpipeError(f"--likelihood and --out are both {out}. Give each a file of its own.")
    from galpipe.model.model import Model

    loaded = Model.load(model)
    print(loaded.describe())
    if combine:
        _show_catalogs(loaded.combine_files(files, out, known, by, **options), by, loaded.card.parameters)
    else:
        _show_tally(loaded.predict_files(files, out, known, **options))
    print(f"Wrote {out}.")
    if likelihood:
        from galpipe.tables.output import write_frame

        grid = loaded.likelihood(files[0], known, notify=silent, **reading)  # type: ignore[arg-type]
        write_frame(likelihood, grid.assign(synthetic=True) if grid.attrs["synthetic"] else grid)
        print(f"Wrote {likelihood}.")


def _parse_quantiles(text: str) -> list[float]:
    try:
        return [float(item) for item in split_commas(text)]
    except ValueError:
        raise GalpipeError(f"--quantiles {text} is not a list of numbers. Write it like 0.16,0.84.") from None


def _parse_prior(text: str | None) -> str | dict[str, tuple[float, float]] | None:
    if text is None or "=" not in text:
        return text and text.strip().lower()
    try:
        pairs = (re.split(r"=|\+/?-|±", item) for item in split_commas(text))
        return {name.strip(): (float(mean), float(std)) for name, mean, std in pairs}
    except ValueError:
        raise GalpipeError(f"--prior {text} is not a Gaussian. Write it like Omega_m=0.31+-0.02.") from None


def _show_tally(tally: Counter[str]) -> None:
    rows, typical, outliers = tally.total(), tally.pop("typical", 0), tally.pop("outlier", 0)
    print(f"{typical + outliers:,} of {rows:,} rows have a prediction, and {outliers:,} of those are outliers.")
    for reason, count in tally.most_common():
        print(f"  {count:,} have none: {reason}.")


def _show_catalogs(answers: "pd.DataFrame", by: str | None, parameters: Sequence[str]) -> None:
    for row in answers.to_dict("records"):
        catalog = row["file"] if by is None else f"{row['file']}, {by} {row['group']!r}"
        if len(answers) == 1 and row["n_galaxies"]:
            for name in parameters:
                mean, std = row[f"{name}_mean"], row[f"{name}_std"]
                print(f"{name} = {mean:.3f} +- {std:.3f}, from {row['n_galaxies']:,} galaxies.")
        if not row["in_distribution"]:
            print(f"{catalog} is not in distribution: {row['reason']}.")
        elif row["reason"]:
            print(f"{catalog}: {row['reason']}.")
    print(f"{answers['in_distribution'].sum():,} of {len(answers):,} catalogs are in distribution.")
