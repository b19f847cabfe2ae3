"""Plots of DataFrames, each onto one matplotlib Axes. The report's figures are made of these.

Every function takes `ax`, makes a new figure without it, and returns the Axes. Further keywords, such as `color` and
`label`, go to matplotlib. Your own style applies, and a plot of synthetic galaxies says that it is one.
"""

from galpipe.plot.answers import inferred_against_true, many_galaxies, subsets
from galpipe.plot.calibration import chi2, coverage, ranks, tarp
from galpipe.plot.importance import ranking
from galpipe.plot.learning import loss, search
from galpipe.plot.posterior import corner, explanation

__all__ = [
    "chi2",
    "corner",
    "coverage",
    "explanation",
    "inferred_against_true",
    "loss",
    "many_galaxies",
    "ranking",
    "ranks",
    "search",
    "subsets",
    "tarp",
]
