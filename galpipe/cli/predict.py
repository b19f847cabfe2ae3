"""`galpipe predict`."""

from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from galpipe.errors import GalpipeError

if TYPE_CHECKING:
    import pandas as pd

NOT_CSV = (".bz2", ".ecsv", ".fit", ".fits", ".gz", ".h5", ".hdf5", ".json", ".parquet", ".tsv", ".xlsx", ".zip")


def predict(
    model: Annotated[Path, Argument(help="A model file.")],
    files: Annotated[list[Path], Argument(help="SUBFIND catalogs, or CSV, TSV, text, ECSV, FITS or Parquet tables.")],
    out: Annotated[Path, Option(help="The CSV file to write.")],
    given: Annotated[list[str] | None, Option(help="A known parameter, such as Omega_b=0.049.")] = None,
    combine: Annotated[bool, Option("--combine", help="One answer for each file, from all its galaxies.")] = False,
    by: Annotated[str | None, Option(help="With --combine: one answer for each value of this column.")] = None,
    whole: Annotated[bool, Option("--whole", help="Read all the chunks of each catalog named.")] = False,
    force: Annotated[bool, Option("--force", help="Take catalogs at a redshift other than the model's.")] = False,
) -> None:
    """Infer the model's parameters, with error bars, from each galaxy or from many together."""
    if by is not None and not combine:
        raise GalpipeError("--by groups the galaxies for --combine. Add --combine, or drop --by.")
    known = _parse_given(given or [])
    _check_out(out, [model, *files])
    from galpipe.model.batch import Predictor
    from galpipe.model.model import Model

    predictor = Predictor(Model.load(model), known, force, whole)
    print(predictor.model.describe())
    if combine:
        _show_catalogs(predictor.combine(files, out.resolve(), by), by)
    else:
        _show_tally(predictor.predict(files, out.resolve()))
    print(f"Wrote {out}.")


def _parse_given(options: list[str]) -> dict[str, float]:
    known: dict[str, float] = {}
    for option in options:
        for pair in option.split(","):
            name, _, text = (part.strip() for part in pair.partition("="))
            try:
                value = float(text)
            except ValueError:
                raise GalpipeError(f"--given {option} has no name and number. Write it like Omega_b=0.049.") from None
            if name.lower() in map(str.lower, known):
                raise GalpipeError(f"--given names {name} twice. Give it one value.")
            known[name] = value
    return known


def _check_out(out: Path, inputs: list[Path]) -> None:
    if out.exists() and any(path.exists() and out.samefile(path) for path in inputs):
        raise GalpipeError(f"--out {out} would overwrite an input. Choose another name.")
    if out.exists() and not out.is_file():
        raise GalpipeError(f"--out {out} is a folder or a device. Name a file, such as predictions.csv.")
    if out.suffix.lower() in NOT_CSV:
        raise GalpipeError(f"--out {out} would hold CSV under another format's name. Call it {out.stem}.csv.")


def _show_tally(tally: Counter[str]) -> None:
    rows, typical, outliers = tally.total(), tally.pop("typical", 0), tally.pop("outlier", 0)
    print(f"{typical + outliers:,} of {rows:,} rows have a prediction, and {outliers:,} of those are outliers.")
    for reason, count in tally.most_common():
        print(f"  {count:,} have none: {reason}.")


def _show_catalogs(answers: "pd.DataFrame", by: str | None) -> None:
    for row in answers.to_dict("records"):
        catalog = row["file"] if by is None else f"{row['file']}, {by} {row['group']!r}"
        if not row["in_distribution"]:
            print(f"{catalog} is not in distribution: {row['reason']}.")
        elif row["reason"]:
            print(f"{catalog}: {row['reason']}.")
    print(f"{answers['in_distribution'].sum():,} of {len(answers):,} catalogs are in distribution.")
