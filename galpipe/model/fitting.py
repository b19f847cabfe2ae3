"""From a trained network to a finished model: its calibration, its second answer, its flag and its card."""

import platform
from importlib.metadata import version
from pathlib import Path
from typing import Any

import torch

from galpipe import __version__
from galpipe.dataset.systematics import shift_sizes
from galpipe.model import any_code
from galpipe.model.answer import Answer
from galpipe.model.card import Card, Lap
from galpipe.model.combine.combination import Strictness
from galpipe.model.combine.pool import Pooled
from galpipe.model.inference import Inference
from galpipe.model.mixture import Mixture
from galpipe.model.mock_catalogs import observed_catalogs
from galpipe.model.model import Model
from galpipe.model.outliers import Outliers
from galpipe.model.priors import LearntPrior
from galpipe.model.training_set import TrainingSet
from galpipe.nn.trainer import Trainer

STRICTNESS = Strictness(typical=0.98, unmixed=0.998, least_excess=3)
LEAST_ERROR_FACTOR = 0.9


def assemble(trainer: Trainer, training_set: TrainingSet, **provenance: Any) -> Model:
    """All on the CPU."""
    network, train, valid = trainer.network.cpu(), training_set.train, training_set.valid
    catalogs = observed_catalogs(training_set)
    pooled = Pooled.INNER_LAYER if network.depth >= 3 else Pooled.LAST_LAYER  # the first layer knows too little
    own = Answer.fit(network, training_set.encoding, training_set.prior, catalogs, STRICTNESS, pooled)
    if training_set.recipe.recalibrates:
        own = own.recalibrated(train, valid, LEAST_ERROR_FACTOR)
    outliers = Outliers.fit(network, Mixture.fit(train.x), train.x, training_set.log_mass, valid.x)

    scope = training_set.data.scope
    properties = [column for column in scope.columns if column.name not in scope.task.known]
    sizes = shift_sizes(
        properties,
        scope.task.systematics,
        scope.likeness.systematics if scope.likeness else {},
        training_set.data.train,
    )
    learnt = LearntPrior.fit(train, training_set.response)
    shifted = any_code.fit(training_set, sizes, trainer.seed)
    return Model(Inference(_card(trainer, training_set, sizes, provenance), own, shifted, outliers, learnt))


def _card(trainer: Trainer, training_set: TrainingSet, sizes: dict[str, float], provenance: dict[str, Any]) -> Card:
    data, scope = training_set.data, training_set.data.scope
    epochs = trainer.settings.epochs * torch.arange(1, trainer.laps + 1) / trainer.laps
    curve = torch.stack([epochs, trainer.training_losses, trainer.validation_losses], dim=1)
    files = {key: Path(path).name for key in ("like", "survey") if (path := getattr(scope.task, key))}
    ranges = zip(training_set.prior.low.tolist(), training_set.prior.high.tolist(), strict=True)
    return Card(
        task=scope.task.model_copy(update={"seed": trainer.seed, **files}),
        settings=trainer.settings,
        columns=scope.columns,
        outputs=scope.outputs,
        prior={
            name: (float(f"{low:.7g}"), float(f"{high:.7g}"))
            for name, (low, high) in zip(scope.outputs, ranges, strict=True)
        },
        likeness=scope.likeness,
        redshifts=scope.redshifts,
        mass_cut=scope.mass_cut,
        fixed=scope.fixed,
        synthetic=scope.synthetic,
        trained_on=scope.trained_on,
        systematics=sizes,
        history=tuple(Lap(*lap) for lap in curve.tolist()),
        provenance={
            "data": data.fingerprint,
            "training_galaxies": len(training_set.train),
            "validation_galaxies": len(training_set.valid),
            "validation_loss": float(trainer.validation_losses.min()),
            "device": f"{trainer.device.type}, {'bfloat16' if trainer.bfloat16 else 'float32'}",
            "galpipe": __version__,
            "python": platform.python_version(),
            **{library: version(library) for library in ("torch", "numpy")},
            **provenance,
        },
    )
