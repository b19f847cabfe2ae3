"""`galpipe predict`."""

from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from galpipe.cli.common import Given
from galpipe.errors import GalpipeError
from galpipe.files import check_output
from galpipe.options import parse_values

if TYPE_CHECKING:
    import pandas as pd

NOT_CSV = (".bz2", ".ecsv", ".fit", ".fits", ".gz", ".h5", ".hdf5", ".json", ".parquet", ".tsv", ".xlsx", ".zip")


def predict(
    model: Annotated[Path, Argument(help="A model file.")],
    files: Annotated[list[Path], Argument(help="SUBFIND catalogs, or CSV, TSV, text, ECSV, FITS or Parquet tables.")],
    out: Annotated[Path, Option(help="The CSV file to write.")],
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
) -> None:
    """Infer the model's parameters, with error bars, from each galaxy or from many together."""
    if by is not None and not combine:
        raise GalpipeError("--by groups the galaxies for --combine. Add --combine, or drop --by.")
    known = parse_values(given or [], "--given", "Omega_b=0.049")
    check_output(out, [model, *files])
    if out.suffix.lower() in NOT_CSV:
        raise GalpipeError(f"--out {out} would hold CSV under another format's name. Call it {out.stem}.csv.")
    from galpipe.model.model import Model

    loaded = Model.load(model)
    print(loaded.describe())
    if combine:
        _show_catalogs(loaded.combine_files(files, out, known, by, same_code=same_code, force=force, whole=whole), by)
    else:
        _show_tally(loaded.predict_files(files, out, known, same_code=same_code, force=force, whole=whole))
    print(f"Wrote {out}.")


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
