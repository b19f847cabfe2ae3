"""What a model says of usable galaxies: the posterior of each alone, and of each catalog."""

from collections.abc import Callable, Iterator, Sequence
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
from galpipe.nn.network import CHUNK, Pass
from galpipe.nn.posterior import Gaussian, Posterior, Transformed
from galpipe.nn.threads import Chunk, Result, in_threads


class Question(NamedTuple):
    same_code: bool
    prior: UsersPrior = None

    @property
    def chunk(self) -> int:
        """How many posteriors to work out at a time. Under another prior, each has hundreds of nodes."""
        return CHUNK if self.prior is None else CHUNK // 32

    def map(self, function: Callable[[Chunk], Result], chunks: Sequence[Chunk]) -> Iterator[Result]:
        """On threads, unless that would call a user's own function from several at once."""
        return map(function, chunks) if callable(self.prior) else in_threads(function, chunks)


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

    def galaxies(self, values: Tensor, question: Question) -> Posterior:
        """Of one chunk."""
        answer = self.answer(question.same_code)
        return self._posterior(answer.through(values), question)

    def galaxies_with_scores(self, values: Tensor, question: Question) -> tuple[Posterior, Tensor, Tensor]:
        """With their outlier scores and flags, which always come from the networks for the model's own code."""
        answer = self.answer(question.same_code)
        galaxies = answer.through(values)
        as_own = galaxies if answer is self.own else self.own.through(values, self.outliers.members)
        score = self.outliers.score(as_own)
        return self._posterior(galaxies, question), score, self.outliers.flags(as_own, score)

    def _posterior(self, galaxies: Pass, question: Question) -> Posterior:
        return self._finished(self.answer(question.same_code).members(galaxies.outputs).mixed(), question, 1.0)

    def no_catalogs(self, labels: pd.Index, same_code: bool) -> Catalogs:
        """For galaxies to be added to."""
        answer = self.answer(same_code)
        gathers = [answer.gather] if answer is self.own else [self.own.gather_for_tests, answer.gather]
        return Catalogs.empty(gathers, len(self.card.inputs), labels)

    def catalogs(self, pools: list[Pool], question: Question) -> tuple[Posterior, Verdict]:
        """`pools` are those that `no_catalogs` gathers."""
        answer, pool, verdict = self.answer(question.same_code), pools[-1], self.own.test(pools[0])
        otherwise = answer.cautious(pool)
        if answer is not self.own:
            # A shift of zero is among those allowed, so a catalog that is like the training code passes.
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
