"""Plots of DataFrames, each onto one matplotlib Axes. The report's figures are made of these.

Every function takes `ax`, makes a new figure without it, and returns the Axes. Further keywords, such as `color` and
`label`, go to matplotlib. Your own style applies, and a plot of synthetic galaxies says that it is one.
"""

from galpipe.plot.answers import inferred_against_true, many_galaxies
from galpipe.plot.calibration import chi2, coverage
from galpipe.plot.importance import ranking
from galpipe.plot.learning import loss, search

__all__ = ["chi2", "coverage", "inferred_against_true", "loss", "many_galaxies", "ranking", "search"]
