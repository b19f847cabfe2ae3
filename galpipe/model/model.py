"""A trained model, as users meet it."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from galpipe.dataset.task import leading
from galpipe.errors import GalpipeError
from galpipe.files import check_output
from galpipe.model import draws, file, grouping
from galpipe.model.card import Card, Lap
from galpipe.model.columns import Tabulator
from galpipe.model.explanation import explanation
from galpipe.model.inference import Inference
from galpipe.model.intake import Intake, Options, state_assumptions
from galpipe.model.priors import UsersPrior
from galpipe.model.streaming import Files
from galpipe.tables.galaxies import Source, open_galaxies
from galpipe.tables.output import output_format
from galpipe.tables.survey import SurveySource
from galpipe.wording import Notify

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
        survey: SurveySource = None,
        quantiles: Sequence[float] = (),
        prior: UsersPrior = None,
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
            survey: The path of a survey file, or a dict of its content, for a table with other names, units or marks.
            quantiles: Adds a column for each, such as `Omega_m_q0.16`.
            prior: By default, that of a galaxy drawn from all the simulations, which favours those that hold many.
                "uniform" is the simulations' own. `{"Omega_m": (0.31, 0.02)}` makes one parameter's a Gaussian.
                A function gives your own log density, from a dict with an array for each parameter.
            force: Take galaxies at a redshift other than the model's. The error bars then do not hold.
            whole: For one chunk of a catalog, read all the chunks beside it.
            notify: Is told of each conversion and assumption.

        Returns:
            The source's own columns, and then for each parameter its `_mean` and `_std`, `outlier_score`, `outlier`,
            `odd_properties`, and the `reason` where a row has no number. These replace any columns of the same names.
            `attrs["same_code"]` says which origin was assumed.
        """
        intake = self._open(source, Options.among(locals()))
        frame = intake.reader.frame()
        tabulator = Tabulator(self.inference, intake.question, quantiles)
        answers = pd.concat(map(tabulator.galaxies, intake.all_inputs())).set_axis(frame.index)
        result = pd.concat([frame.drop(columns=answers.columns, errors="ignore"), answers], axis=1)
        return self._marked(result, intake)

    def combine(
        self,
        source: Source,
        given: Given = None,
        by: str | None = None,
        *,
        same_code: bool | None = None,
        survey: SurveySource = None,
        quantiles: Sequence[float] = (),
        prior: UsersPrior = None,
        force: bool = False,
        whole: bool = False,
        notify: Notify = print,
    ) -> pd.DataFrame:
        """One answer from all the galaxies, or one for each value of the column `by`. See `predict` for the rest.

        Returns:
            That value, `n_galaxies`, each parameter's `_mean` and `_std`, `in_distribution`, and remarks as `reason`.
        """
        intake = self._open(source, Options.among(locals()))
        catalogs = grouping.gather(self.inference, intake, by)
        answers = Tabulator(self.inference, intake.question, quantiles).catalogs(catalogs)
        label = f"{by}.1" if by in answers else by
        return self._marked(answers.rename_axis(label).reset_index(drop=by is None), intake)

    def sample(
        self,
        source: Source,
        n: int,
        same_code: bool | None = None,
        *,
        combine: bool = False,
        by: str | None = None,
        seed: int = 0,
        given: Given = None,
        survey: SurveySource = None,
        prior: UsersPrior = None,
        force: bool = False,
        whole: bool = False,
        notify: Notify = print,
    ) -> np.ndarray:
        """`n` draws from each galaxy's joint posterior. See `predict` for the rest.

        Args:
            combine: Draw for the whole catalog instead. With `by`, for each catalog, in the order of `combine`'s rows.
            seed: Of the draws.

        Returns:
            An array of shape (galaxies, n, parameters), in the order of `card.parameters`, with NaN for a row that
            gets no number.
        """
        intake = self._open(source, Options.among(locals()))
        return draws.Posteriors.of(self.inference, intake, combine, by, int(n)).sample(int(n), seed)

    def log_prob(
        self,
        source: Source,
        values: ArrayLike | None = None,
        same_code: bool | None = None,
        *,
        combine: bool = False,
        by: str | None = None,
        given: Given = None,
        survey: SurveySource = None,
        prior: UsersPrior = None,
        force: bool = False,
        whole: bool = False,
        notify: Notify = print,
    ) -> np.ndarray:
        """The logarithm of each galaxy's joint posterior density, in the parameters' own units. See `sample` too.

        Args:
            values: Of the parameters: one set for all, a set for each galaxy, or an array like `sample`'s. By default,
                the true ones in the source's columns.

        Returns:
            An array of shape (galaxies,), or (galaxies, n).
        """
        intake = self._open(source, Options.among(locals()))
        if values is None:
            values = draws.true_values(open_galaxies(source, {}, survey=survey), self.card.parameters, combine, by)
        values = np.asarray(values, float)
        points = values.shape[1] if values.ndim == 3 else 1
        return draws.Posteriors.of(self.inference, intake, combine, by, points).log_prob(values)

    def likelihood(
        self,
        source: Source,
        given: Given = None,
        *,
        same_code: bool | None = None,
        survey: SurveySource = None,
        force: bool = False,
        whole: bool = False,
        notify: Notify = print,
    ) -> pd.DataFrame:
        """A whole catalog's likelihood, to multiply with other probes'. See `predict` for the arguments.

        Returns:
            A regular grid over the prior of the cosmological parameters, with `log_likelihood`, whose greatest is 0.
        """
        intake = self._open(source, Options.among(locals()))
        return self._marked(draws.likelihood(self.inference, intake), intake)

    def explain(
        self,
        source: Source,
        given: Given = None,
        *,
        parameter: str | None = None,
        same_code: bool | None = None,
        survey: SurveySource = None,
        force: bool = False,
        whole: bool = False,
        notify: Notify = print,
    ) -> pd.DataFrame:
        """Why each galaxy got its answer for `parameter`, by default Omega_m. See `predict` for the rest.

        Returns:
            `typical`, the answer for a typical galaxy, and for each property how far it moves that. A row adds up to
            the galaxy's posterior mean. A property counts by how it departs from what is usual at that stellar mass.
        """
        intake, parameter = self._open(source, Options.among(locals())), parameter or leading(self.card.parameters)
        if parameter not in self.card.parameters:
            raise GalpipeError(f"The model does not infer {parameter}. Choose from {', '.join(self.card.parameters)}.")
        answer = self.inference.answer(intake.same_code)
        table = pd.concat(explanation(answer, self.card, inputs, parameter) for inputs in intake.all_inputs())
        return self._marked(table.set_axis(intake.reader.frame().index), intake)

    def predict_files(
        self,
        paths: AnyPath | Iterable[AnyPath],
        out: AnyPath,
        given: Given = None,
        *,
        same_code: bool | None = None,
        survey: SurveySource = None,
        quantiles: Sequence[float] = (),
        prior: UsersPrior = None,
        force: bool = False,
        whole: bool = False,
        notify: Notify = print,
    ) -> Counter[str]:
        """What `galpipe predict` does: from files of any size to the file `out`. See `predict` for the rest.

        Returns:
            How many rows were "typical", how many "outlier", and how many had each reason for getting no number.
        """
        return self._files(paths, out, Options.among(locals())).predict(Path(out).resolve())

    def combine_files(
        self,
        paths: AnyPath | Iterable[AnyPath],
        out: AnyPath,
        given: Given = None,
        by: str | None = None,
        *,
        same_code: bool | None = None,
        survey: SurveySource = None,
        quantiles: Sequence[float] = (),
        prior: UsersPrior = None,
        force: bool = False,
        whole: bool = False,
        notify: Notify = print,
    ) -> pd.DataFrame:
        """What `galpipe predict --combine` does: a row for each file, or for each value of `by` in each file.

        Returns:
            The rows that it wrote to `out`, with each one's `file`, and its value of `by` as `group`.
        """
        files = self._files(paths, out, Options.among(locals()))
        return files.combine(Path(out).resolve(), by)

    def _open(self, source: Source, options: Options) -> Intake:
        intake = Intake.open(source, self.inference.domain, options)
        if not (intake.reader.in_memory and intake.is_own_code):  # of a frame from `load`, nothing is assumed
            state_assumptions([intake], options.notify)
        return intake

    def _files(self, paths: AnyPath | Iterable[AnyPath], out: AnyPath, options: Options) -> Files:
        files = [Path(path) for path in ([paths] if isinstance(paths, str | PathLike) else paths)]
        check_output(Path(out), files)
        output_format(Path(out))
        return Files.open(self.inference, files, options)

    def _marked(self, answers: pd.DataFrame, intake: Intake) -> pd.DataFrame:
        answers.attrs = {"same_code": intake.same_code, "synthetic": self.card.synthetic or intake.reader.synthetic}
        return answers
