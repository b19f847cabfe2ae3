"""A trained model, as users meet it."""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Self

import pandas as pd

from galpipe.files import check_output
from galpipe.model import file, grouping
from galpipe.model.card import Card, Lap
from galpipe.model.inference import Inference
from galpipe.model.intake import Intake, Options, state_assumptions
from galpipe.model.streaming import Files
from galpipe.tables.galaxies import Notify, Source

Given = Mapping[str, float] | None
AnyPath = str | PathLike[str]


@dataclass(frozen=True, repr=False)
class Model:
    """Made by `galpipe.train`, `galpipe.adapt` or `Model.load`. Printing one says where it holds."""

    inference: Inference

    @classmethod
    def load(cls, path: AnyPath) -> Self:
        return cls(file.read(Path(path)))

    def save(self, path: AnyPath) -> None:
        file.write(Path(path), self.inference)

    @property
    def card(self) -> Card:
        """What the model was made from."""
        return self.inference.card

    @property
    def history(self) -> pd.DataFrame:
        """The loss curve: `epoch`, `training_loss` and `validation_loss`."""
        table = pd.DataFrame(self.card.history, columns=list(Lap._fields))
        table.attrs["synthetic"] = self.card.synthetic
        return table

    def describe(self) -> str:
        """Where the model holds."""
        return str(self.card)

    __repr__ = describe

    def predict(
        self,
        source: Source,
        given: Given = None,
        *,
        same_code: bool | None = None,
        force: bool = False,
        whole: bool = False,
        notify: Notify = print,
    ) -> pd.DataFrame:
        """An answer for each galaxy.

        Args:
            source: A DataFrame, an astropy Table, or the path of a table or of a SUBFIND catalog.
            given: Known parameters, such as `{"Omega_b": 0.049}`, where the source does not state them.
            same_code: Whether the galaxies come from the code that the model was trained on, or adapted to. By default
                that is assumed only of a frame from `galpipe.load`, or a catalog in a CAMELS tree, of such a suite.
                Other galaxies get wider error bars, which allow for shifts that the whole source shares.
            force: Take galaxies at a redshift other than the model's. The error bars then do not hold.
            whole: For one chunk of a catalog, read all the chunks beside it.
            notify: Is told of each conversion and assumption.

        Returns:
            The source's own columns, and then for each parameter its `_mean` and `_std`, `outlier_score`, `outlier`,
            `odd_properties`, and the `reason` where a row has no number. These replace any columns of the same names.
            `attrs["same_code"]` says which origin was assumed.
        """
        intake = self._open(source, Options(given or {}, same_code, force, whole, notify))
        frame = intake.reader.frame()
        parts = [self.inference.galaxies(inputs, intake.same_code) for inputs in intake.all_inputs()]
        answers = pd.concat(parts).set_axis(frame.index)
        result = pd.concat([frame.drop(columns=answers.columns, errors="ignore"), answers], axis=1)
        return self._marked(result, intake)

    def combine(
        self,
        source: Source,
        given: Given = None,
        by: str | None = None,
        *,
        same_code: bool | None = None,
        force: bool = False,
        whole: bool = False,
        notify: Notify = print,
    ) -> pd.DataFrame:
        """One answer from all the galaxies, or one for each value of the column `by`. See `predict` for the rest.

        Returns:
            That value, `n_galaxies`, each parameter's `_mean` and `_std`, `in_distribution`, and remarks as `reason`.
        """
        intake = self._open(source, Options(given or {}, same_code, force, whole, notify))
        answers = grouping.combine(self.inference, intake, by)
        return self._marked(answers.rename_axis(by).reset_index(drop=by is None), intake)

    def predict_files(
        self,
        paths: AnyPath | Iterable[AnyPath],
        out: AnyPath,
        given: Given = None,
        *,
        same_code: bool | None = None,
        force: bool = False,
        whole: bool = False,
        notify: Notify = print,
    ) -> Counter[str]:
        """What `galpipe predict` does: from files of any size to the file `out`. See `predict` for the rest.

        Returns:
            How many rows were "typical", how many "outlier", and how many had each reason for getting no number.
        """
        return self._files(paths, out, Options(given or {}, same_code, force, whole, notify)).predict(
            Path(out).resolve()
        )

    def combine_files(
        self,
        paths: AnyPath | Iterable[AnyPath],
        out: AnyPath,
        given: Given = None,
        by: str | None = None,
        *,
        same_code: bool | None = None,
        force: bool = False,
        whole: bool = False,
        notify: Notify = print,
    ) -> pd.DataFrame:
        """What `galpipe predict --combine` does: a row for each file, or for each value of `by` in each file.

        Returns:
            The rows that it wrote to `out`, with each one's `file`, and its value of `by` as `group`.
        """
        files = self._files(paths, out, Options(given or {}, same_code, force, whole, notify))
        return files.combine(Path(out).resolve(), by)

    def _open(self, source: Source, options: Options) -> Intake:
        intake = Intake.open(source, self.inference.domain, options)
        if not (intake.reader.in_memory and intake.is_own_code):  # of a frame from `load`, nothing is assumed
            state_assumptions([intake], options.notify)
        return intake

    def _files(self, paths: AnyPath | Iterable[AnyPath], out: AnyPath, options: Options) -> Files:
        files = [Path(path) for path in ([paths] if isinstance(paths, str | PathLike) else paths)]
        check_output(Path(out), files)
        return Files.open(self.inference, files, options)

    def _marked(self, answers: pd.DataFrame, intake: Intake) -> pd.DataFrame:
        answers.attrs = {"same_code": intake.same_code, "synthetic": self.card.synthetic or intake.reader.synthetic}
        return answers
