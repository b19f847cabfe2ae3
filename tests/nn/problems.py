"""A problem whose posterior is known: log Vmax is Omega_m plus Gaussian noise, wider for heavy galaxies."""

import numpy as np
import pandas as pd
import torch

from galpipe.dataset.galaxies import TrainingData
from galpipe.dataset.task import Task
from galpipe.model.examples import Examples

# A Gaussian prior keeps the posterior symmetric. The paper's loss pulls the mean of a skewed one towards its tail.
CENTRE, SPREAD = 0.3, 0.06


def noise(frame):
    return np.where(frame["Mstar"] > 1e10, 0.06, 0.03)


def draw(boxes, size, seed=0):
    rng = np.random.default_rng(seed)
    box = np.arange(boxes).repeat(size)
    frame = pd.DataFrame({"box": box, "weight": 1.0, "Omega_m": rng.normal(CENTRE, SPREAD, boxes)[box]})
    frame["Mstar"] = rng.choice([1e9, 1e11], len(box)) * rng.uniform(1, 2, len(box))
    frame["Vmax"] = 10 ** (2 + frame["Omega_m"] + noise(frame) * rng.normal(size=len(box)))
    return frame


def posterior(frame):
    variance = 1 / (SPREAD**-2 + noise(frame) ** -2)
    return variance * (CENTRE / SPREAD**2 + (np.log10(frame["Vmax"].to_numpy()) - 2) / noise(frame) ** 2), variance**0.5


def examples(recipe="fast", boxes=2000, device="cpu", train=None):
    task = Task(suites=("Analytic",), properties=("Mstar", "Vmax"), recipe=recipe)
    train = draw(boxes, 1) if train is None else train
    return Examples.encode(TrainingData(task, (), train, draw(boxes // 4, 1, seed=1)), torch.device(device))
