"""What a model says of usable galaxies: of each alone, and of each catalog."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from galpipe.model.answer import Answer, Verdict
from galpipe.model.any_code import at_least_the_prior, plus_the_prior
from galpipe.model.card import Card
from galpipe.model.combine.catalogs import Catalogs
from galpipe.model.combine.combination import MIN_UNSEEN
from galpipe.model.combine.pool import Pool
from galpipe.model.inputs import Domain, Inputs
from galpipe.model.outliers import Outliers
from galpipe.nn.posterior import Posterior

ROWS = 2**16  # encoded at a time
FLAG_COLUMNS = ["outlier_score", "outlier", "odd_properties", "reason"]


@dataclass(frozen=True)
class Inference:
    """All that a model file holds."""

    card: Card
    own: Answer  # for galaxies of the model's own code
    any_code: Answer | None  # for all others; a file of format 1 has none
    outliers: Outliers

    @cached_property
    def domain(self) -> Domain:
        return Domain(self.card, self.own.encoding)

    @property
    def moment_columns(self) -> list[str]:
        return [f"{name}_{moment}" for name in self.card.parameters for moment in ("mean", "std")]

    def galaxies(self, inputs: Inputs, same_code: bool) -> pd.DataFrame:
        """For each row: each parameter's mean and std, the outlier flag, and the reason if there is no number."""
        values, usable, reasons = inputs
        numbers = np.full((len(usable), len(self.moment_columns) + 1), np.nan, np.float32)
        numbers[usable] = torch.cat([self._numbers(rows, same_code) for rows in values.split(ROWS)]).numpy()
        outlier = ~(numbers[:, -1] <= self.outliers.threshold.item())

        odd = np.full(len(usable), "", object)
        flagged = values[torch.from_numpy(outlier[usable])]
        card, encoding = self.card, self.own.encoding
        odd[outlier & usable] = self.outliers.explain(flagged, encoding, card.inputs, len(card.properties))
        answers = pd.DataFrame(numbers, columns=[*self.moment_columns, "outlier_score"])
        return answers.assign(outlier=outlier, odd_properties=pd.array(odd, "str"), reason=reasons.array)

    def _numbers(self, values: Tensor, same_code: bool) -> Tensor:
        own, scores = [], []
        for galaxies in self.own.network.passes(self.own.encoding(values)):
            own.append(self.own.posterior(galaxies))
            scores.append(self.outliers.score(galaxies))
        posterior = Posterior.cat(own)
        if not same_code:
            posterior = self.any_code.predict(values) if self.any_code else plus_the_prior(posterior)
        return torch.column_stack([self._moments(posterior), torch.cat(scores)])

    def no_catalogs(self, labels: pd.Index, same_code: bool) -> Catalogs:
        """For galaxies to be added to."""
        answers = [self.own] if same_code or not self.any_code else [self.own, self.any_code]
        return Catalogs.empty([answer.gather for answer in answers], len(self.card.inputs), labels)

    def catalogs(self, catalogs: Catalogs, same_code: bool) -> pd.DataFrame:
        """For each catalog: its size, each parameter's mean and std, whether it passes the tests, and any remarks."""
        own_pool, *other_pools = catalogs.pools
        verdict = self.own.test(own_pool)
        if other_pools:
            posterior, verdict = self._of_any_code(other_pools[0], verdict)
        else:
            posterior = self.own.combine(own_pool, verdict.passed, self.own.cautious(own_pool))
            posterior = posterior if same_code else plus_the_prior(posterior)

        count = own_pool.count[:, 0].long().numpy()
        moments = dict(zip(self.moment_columns, self._moments(posterior).T.numpy(), strict=True))
        facts = count, catalogs.unusable, catalogs.repeated, verdict.typical.numpy(), verdict.unmixed.numpy()
        reasons = pd.array([self._remarks(*row, shifted=bool(other_pools)) for row in zip(*facts, strict=True)], "str")
        columns = {"n_galaxies": count, **moments, "in_distribution": verdict.passed.numpy(), "reason": reasons}
        return pd.DataFrame(columns, index=catalogs.labels)

    def _of_any_code(self, pool: Pool, as_own_code: Verdict) -> tuple[Posterior, Verdict]:
        assert self.any_code
        verdict = self.any_code.test(pool)
        if not self.card.adapted_on:  # no shift is one of the shifts, so what is like the training code passes
            verdict = Verdict(verdict.typical | as_own_code.passed, verdict.unmixed | as_own_code.passed)
        cautious = self.any_code.cautious(pool)
        otherwise = cautious.where(verdict.passed[:, None], at_least_the_prior(cautious))
        return self.any_code.combine(pool, verdict.passed, otherwise), verdict

    def _moments(self, scaled: Posterior) -> Tensor:
        """In the order of `moment_columns`."""
        posterior = self.own.prior.restore(scaled)
        order = [self.card.outputs.index(name) for name in self.card.parameters]
        return torch.stack([posterior.mean[:, order], posterior.std[:, order]], dim=-1).flatten(1)

    def _remarks(self, count: int, unusable: int, repeated: int, typical: bool, unmixed: bool, shifted: bool) -> str:
        remarks = []
        if unusable:
            remarks.append(f"{unusable} rows are left out, being outside the model's selection or lacking a value")
        if repeated:
            remarks.append(f"{repeated} rows repeat others, and count once")
        single = "the error bar is that of a single galaxy"
        fallback = "the error bar is as wide as the prior" if shifted and count > 1 else single
        if not count:
            remarks.append("no galaxy is usable")
        elif not typical:
            cause = "even with its shifts" if shifted else "(another code, or a selection)"
            remarks.append(f"unlike the training population {cause}, so {fallback}")
        elif not unmixed:
            remarks.append(f"its galaxies disagree, as in a mixture of simulations, so {fallback}")
        elif not self.own.combination.calibrated:
            remarks.append(f"under {MIN_UNSEEN} simulations could calibrate this model, so {single}")
        return "; ".join(remarks)
