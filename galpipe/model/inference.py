"""What a model says of usable galaxies: the posterior of each alone, and of each catalog."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import pandas as pd
from torch import Tensor

from galpipe.model.answer import Answer, Verdict
from galpipe.model.any_code import plus_the_prior, towards_the_prior
from galpipe.model.card import Card
from galpipe.model.combine.catalogs import Catalogs
from galpipe.model.combine.pool import Pool
from galpipe.model.inputs import Domain
from galpipe.model.outliers import Outliers
from galpipe.model.priors import LearntPrior, Reweighted, UsersPrior
from galpipe.nn.posterior import Gaussian, Posterior, Transformed

ROWS = 2**16  # encoded at a time


class Question(NamedTuple):
    same_code: bool
    prior: UsersPrior = None


@dataclass(frozen=True)
class Inference:
    """All that a model file holds. One of format 1 has neither an answer for any code nor a learnt prior."""

    card: Card
    own: Answer  # for galaxies of the model's own code
    any_code: Answer | None  # for all others
    outliers: Outliers
    learnt: LearntPrior | None

    @cached_property
    def domain(self) -> Domain:
        return Domain(self.card, self.own.encoding)

    def answer(self, same_code: bool) -> Answer:
        return self.own if same_code else self.any_code or self.own

    def galaxies(self, values: Tensor, question: Question) -> Iterator[Posterior]:
        """A chunk at a time."""
        answer = self.answer(question.same_code)
        for rows in values.split(ROWS):
            for galaxies in answer.network.passes(answer.encoding(rows)):
                yield self._finished(answer.members(galaxies.outputs).mixed(), question, 1.0)

    def galaxies_with_scores(self, values: Tensor, question: Question) -> Iterator[tuple[Posterior, Tensor, Tensor]]:
        """With their outlier scores and flags, which always come from the networks for the model's own code."""
        own, answer = self.own, self.answer(question.same_code)
        for rows in values.split(ROWS):
            others = answer.network.passes(answer.encoding(rows)) if answer is not own else None
            for galaxies in own.network.passes(own.encoding(rows)):
                outputs = (next(others) if others else galaxies).outputs
                posterior, score = (
                    self._finished(answer.members(outputs).mixed(), question, 1.0),
                    self.outliers.score(galaxies),
                )
                yield posterior, score, self.outliers.flags(galaxies, score)

    def no_catalogs(self, labels: pd.Index, same_code: bool) -> Catalogs:
        """For galaxies to be added to."""
        answers = [self.own] if self.answer(same_code) is self.own else [self.own, self.answer(same_code)]
        return Catalogs.empty([answer.gather for answer in answers], len(self.card.inputs), labels)

    def catalogs(self, pools: list[Pool], question: Question) -> tuple[Posterior, Verdict]:
        """`pools` are those that `no_catalogs` gathers."""
        answer, pool, verdict = self.answer(question.same_code), pools[-1], self.own.test(pools[0])
        otherwise = answer.cautious(pool)
        if answer is not self.own:
            # No shift is one of the shifts, so what is like the training code passes.
            vouched, verdict = verdict.passed & (not self.card.adapted_on), answer.test(pool)
            verdict = Verdict(verdict.typical | vouched, verdict.unmixed | vouched)
            otherwise = towards_the_prior(otherwise, answer.combination.population.excess(pool) * ~verdict.typical)
        posterior = answer.combine(pool, verdict.passed, otherwise)
        return self._finished(posterior, question, pool.count.float() ** -2), verdict

    def _finished(self, posterior: Transformed, question: Question, galaxy_share: Tensor | float) -> Posterior:
        if not (question.same_code or self.any_code):
            return plus_the_prior(Gaussian(posterior.mean, posterior.std))
        if question.prior is None:
            return posterior
        assert self.learnt
        return Reweighted(
            posterior, self.learnt.reweighting(self.own.prior, self.card.outputs, question.prior, galaxy_share)
        )
