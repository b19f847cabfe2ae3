"""Which samples, simulations and masses a task selects, judged from the manifest alone."""

from collections.abc import Sequence

from galpipe.errors import GalpipeError
from galpipe.model.task import Task
from galpipe.store.manifest import Manifest, NotIngested, Sample
from galpipe.store.splits import Side

SHARED_PARAMETERS = ("Omega_m", "sigma_8", "Omega_b")  # a feedback parameter means something else in each suite
SCATTER_MARGIN = 2


def simulations(task: Task, sample: Sample, side: Side | None) -> list[int]:
    split = task.sides
    return [number for number in sample.counts if side in (None, split.side(number))]


def mass_cut(task: Task, samples: Sequence[Sample]) -> float:
    """The task's cut, or else the store's, raised so that noisy masses can scatter across it both ways."""
    stored = max(sample.mass_cut for sample in samples)
    return task.mass_cut or stored * 10 ** (SCATTER_MARGIN * task.errors.get("Mstar", 0))


def training_samples(manifest: Manifest, task: Task) -> tuple[Sample, ...]:
    """The task's samples. NotIngested means that more data would do, any other error that the task is wrong."""
    samples = tuple(manifest.find(suite, task.set, task.z) for suite in task.suites)
    if len({sample.synthetic for sample in samples}) > 1:
        raise GalpipeError(
            f"Some of {', '.join(task.suites)} are synthetic and some real. Keep mocks in their own --work."
        )
    for sample in samples:
        _check_parameters(task, sample)
        if mass_cut(task, samples) < sample.mass_cut:
            raise NotIngested(
                f"{sample.label} holds only Mstar >= {sample.mass_cut:.3g} Msun/h. "
                f"Run galpipe ingest --mass-cut {mass_cut(task, samples):.3g}."
            )
        for side in ("train", "valid"):
            if not any(sample.counts[number] for number in simulations(task, sample, side)):
                raise NotIngested(
                    f"{sample.label} has no galaxies on the {side} side of the split. "
                    "Ingest more simulations, or give another split."
                )
    return samples


def _check_parameters(task: Task, sample: Sample) -> None:
    varying = ", ".join(name for name in sample.parameters if name not in sample.fixed) or "none"
    for name in (*task.parameters, *task.given):
        if name in sample.fixed and name in task.parameters:
            raise GalpipeError(
                f"{name} never varies in {sample.label}, so it cannot be inferred. These vary: {varying}."
            )
        if name not in (*sample.parameters, *sample.fixed):
            raise GalpipeError(f"{sample.label} has no parameter {name!r}. Choose from: {varying}.")
        if len(task.suites) > 1 and name not in SHARED_PARAMETERS:
            raise GalpipeError(f"{name} means something different in each suite. Train on one suite, or leave it out.")
