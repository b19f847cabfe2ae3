"""Which datasets, simulations and masses a task selects, judged from the manifest alone."""

from collections.abc import Sequence

from galpipe.dataset.splits import Split
from galpipe.dataset.task import Task
from galpipe.errors import GalpipeError
from galpipe.store.manifest import Dataset, Manifest, NotIngested

SHARED_PARAMETERS = ("Omega_m", "sigma_8", "Omega_b")  # a feedback parameter means something else in each suite
SCATTER_MARGIN = 2


def simulations(task: Task, dataset: Dataset, side: Split | None) -> list[int]:
    split = task.splits
    return [number for number in dataset.counts if side in (None, split.of(number))]


def mass_cut(task: Task, datasets: Sequence[Dataset]) -> float:
    """The task's cut, or else the store's, raised so that noisy masses can scatter across it both ways."""
    stored = max(dataset.mass_cut for dataset in datasets)
    return task.mass_cut or stored * 10 ** (SCATTER_MARGIN * task.errors.get("Mstar", 0))


def training_datasets(manifest: Manifest, task: Task) -> tuple[Dataset, ...]:
    """The task's datasets. NotIngested means that more data would do, any other error that the task is wrong."""
    datasets = tuple(manifest.find(suite, task.set, task.z) for suite in task.suites)
    if len({dataset.synthetic for dataset in datasets}) > 1:
        raise GalpipeError(
            f"Some of {', '.join(task.suites)} are synthetic and some real. Keep mocks in their own --work."
        )
    for dataset in datasets:
        _check_parameters(task, dataset)
        if mass_cut(task, datasets) < dataset.mass_cut:
            raise NotIngested(
                f"{dataset.label} holds only Mstar >= {dataset.mass_cut:.3g} Msun/h. "
                f"Run galpipe ingest --mass-cut {mass_cut(task, datasets):.3g}."
            )
        for side in ("train", "valid"):
            if not any(dataset.counts[number] for number in simulations(task, dataset, side)):
                raise NotIngested(
                    f"{dataset.label} has no galaxies on the {side} side of the split. "
                    "Ingest more simulations, or give another split."
                )
    return datasets


def _check_parameters(task: Task, dataset: Dataset) -> None:
    varying = ", ".join(name for name in dataset.parameters if name not in dataset.fixed) or "none"
    for name in (*task.parameters, *task.given):
        if name in dataset.fixed and name in task.parameters:
            raise GalpipeError(
                f"{name} never varies in {dataset.label}, so it cannot be inferred. These vary: {varying}."
            )
        if name not in (*dataset.parameters, *dataset.fixed):
            raise GalpipeError(f"{dataset.label} has no parameter {name!r}. Choose from: {varying}.")
        if len(task.suites) > 1 and name not in SHARED_PARAMETERS:
            raise GalpipeError(f"{name} means something different in each suite. Train on one suite, or leave it out.")
