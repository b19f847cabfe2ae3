"""Model files of format 1, in today's terms. Their answers for their own code stay exactly as they were."""

from typing import Any

import torch
from torch import Tensor

from galpipe.catalog.properties import PROPERTIES, Property
from galpipe.model.combine.pool import Pooled
from galpipe.model.outliers import MassTrend
from galpipe.nn.network import ACTIVATIONS
from galpipe.nn.tensors import flatten

RENAMED = {  # by the start of a tensor's name; the first match counts
    "combination.evidence": "own.combination.estimator.scatter",
    "combination.intercept": "own.combination.estimator.intercept",
    "combination.slopes": "own.combination.estimator.slopes",
    "combination.calibration": "own.combination.variance.coefficients",
    "combination.population": "own.combination.population.scatter",
    "combination.thresholds": "own.combination.population.thresholds",
    "outliers": "outliers",
    "": "own.",
}
NEVER = 1e30  # a threshold that no catalog passes


def from_format_1(card: dict[str, Any], tensors: dict[str, Tensor]) -> tuple[dict[str, Any], dict[str, Tensor]]:
    task, logarithmic = card["task"], tensors["encoding.logarithmic"]
    names = [*task["properties"], *task["given"]]
    columns = [
        PROPERTIES.get(name) or Property(name, logarithmic=bool(log))
        for name, log in zip(names, logarithmic, strict=True)
    ]
    columns += [PROPERTIES["Mstar"]] * ("Mstar" not in names)
    card = card | {"columns": columns, "outputs": task["parameters"], "redshifts": [card["z"]]}
    ranges = zip(tensors["prior.low"].tolist(), tensors["prior.high"].tolist(), strict=True)
    card["prior"] = dict(zip(task["parameters"], ranges, strict=True))

    activation = list(ACTIVATIONS).index("leaky_relu" if task["recipe"] == "paper" else "silu")
    ones = torch.ones(len(task["parameters"]))
    added = flatten(MassTrend.none(len(tensors["encoding.centre"])), "outliers.trend") | {
        "own.encoding.has_zeros": tensors["encoding.flagged"] | (task["recipe"] == "paper"),  # which flags none
        "own.combination.correlations": ones.double().diag().repeat(len(tensors["combination.thresholds"]), 1, 1),
        "own.network.activation": torch.full((len(tensors["network.weights.0"]),), activation),
        "own.slack": torch.tensor(1.0),
        "own.error_factor": ones,
        "own.shared_error": 0 * ones,
        "own.pooled": torch.tensor(int(Pooled.LAST_LAYER)),
        "own.anchored": torch.tensor(False),
        "own.combination.dispersion.expected.coefficients": 0 * tensors["combination.calibration"],
        "own.combination.dispersion.thresholds": torch.full_like(tensors["combination.thresholds"], NEVER),
    }
    return card, {_renamed(name): tensor for name, tensor in tensors.items()} | added


def _renamed(name: str) -> str:
    start = next(start for start in RENAMED if name.startswith(start))
    return RENAMED[start] + name.removeprefix(start)
