"""Posteriors as the columns of a table, in the parameters' own units and in the order that they were asked for."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from galpipe.model.combine.catalogs import Catalogs
from galpipe.model.combine.combination import MIN_UNSEEN
from galpipe.model.inference import Inference, Question
from galpipe.model.inputs import Inputs
from galpipe.nn.posterior import Posterior

FLAG_COLUMNS = ["outlier_score", "outlier", "odd_properties", "reason"]
AGAINST_THE_PRIOR = "the prior leaves too little of its posterior, being too far from it or too narrow"
CATALOGS = 1024  # at a time


@dataclass(frozen=True)
class Tabulator:
    inference: Inference
    question: Question
    quantiles: Sequence[float] = ()

    @property
    def names(self) -> list[str]:
        statistics = ["mean", "std", *(f"q{share:g}" for share in self.quantiles)]
        return [f"{name}_{statistic}" for name in self.inference.card.parameters for statistic in statistics]

    def galaxies(self, inputs: Inputs) -> pd.DataFrame:
        """For each row: the `names`, the outlier flag, and the reason if there is no number."""
        (values, usable, reasons), inference = inputs, self.inference
        chunks = values.split(self.question.chunk)
        rows = torch.cat(list(self.question.map(self._chunk, chunks))).numpy()
        numbers, outlier = np.full((len(usable), len(self.names) + 1), np.nan, np.float32), ~usable
        numbers[usable], outlier[usable] = rows[:, :-1], rows[:, -1]
        if self.question.prior is not None:
            is_blank = usable & np.isnan(numbers[:, 0])
            reasons, outlier = reasons.where(~is_blank, AGAINST_THE_PRIOR), outlier | is_blank

        odd = np.full(len(usable), "", object)
        flagged, card = values[torch.from_numpy(outlier[usable])], inference.card
        odd[outlier & usable] = inference.outliers.explain(
            flagged, inference.own.encoding, card.inputs, len(card.properties)
        )
        answers = pd.DataFrame(numbers, columns=[*self.names, "outlier_score"])
        return answers.assign(outlier=outlier, odd_properties=pd.array(odd, "str"), reason=reasons.array)

    def _chunk(self, values: Tensor) -> Tensor:
        posterior, score, flag = self.inference.galaxies_with_scores(values, self.question)
        return torch.column_stack([self._numbers(posterior), score, flag])

    def catalogs(self, catalogs: Catalogs) -> pd.DataFrame:
        """For each catalog: its size, the `names`, whether it passes the tests, and any remarks."""
        numbers, tests = [], []
        for pools in catalogs.chunks(min(CATALOGS, self.question.chunk)):
            posterior, verdict = self.inference.catalogs(pools, self.question)
            numbers.append(self._numbers(posterior))
            tests.append(torch.stack(verdict))
        (typical, unmixed), count = torch.cat(tests, dim=1).numpy(), catalogs.pools[0].count[:, 0].long().numpy()
        table = pd.DataFrame(torch.cat(numbers).double().numpy(), catalogs.labels, self.names)
        table[count == 0] = np.nan

        facts = count, catalogs.unusable, catalogs.repeated, typical, unmixed, table.iloc[:, 0].isna()
        reasons = pd.array([self._remarks(*row) for row in zip(*facts, strict=True)], "str")
        table.insert(0, "n_galaxies", count)
        return table.assign(in_distribution=typical & unmixed, reason=reasons)

    def _numbers(self, posterior: Posterior) -> Tensor:
        prior, card = self.inference.own.prior, self.inference.card
        quantiles = (prior.restore(posterior.quantile(share)) for share in self.quantiles)
        statistics = [prior.restore(posterior.mean.clamp(0, 1)), prior.width * posterior.std, *quantiles]
        return torch.stack(statistics, dim=-1)[:, card.output_order].flatten(1)

    def _remarks(self, count: int, unusable: int, repeated: int, typical: bool, unmixed: bool, is_blank: bool) -> str:
        remarks = []
        if unusable:
            remarks.append(f"{unusable} rows are left out, as predict would give them no number")
        if repeated:
            remarks.append(f"{repeated} rows repeat others, and count once")
        shifted = self.inference.answer(self.question.same_code) is not self.inference.own
        single = "the error bar is that of a single galaxy"
        widened = "the answer is widened towards the prior" if shifted and count > 1 else single
        if not count:
            remarks.append("no galaxy is usable")
        elif is_blank:
            remarks.append(AGAINST_THE_PRIOR)
        elif not typical:
            cause = "even with its shifts" if shifted else "(another code, or a selection)"
            remarks.append(f"unlike the training population {cause}, so {widened}")
        elif not unmixed:
            remarks.append(f"its galaxies disagree, as in a mixture of simulations, so {single}")
        elif not self.inference.own.combination.calibrated:
            remarks.append(f"under {MIN_UNSEEN} simulations could calibrate this model, so {single}")
        return "; ".join(remarks)
