"""Inputs of three sizes, a stopwatch that also watches memory, and the table of results."""

import contextlib
import math
import shutil
import subprocess
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, Literal, NamedTuple

import psutil

Size = Literal["small", "real", "tenfold"]
SIZES: tuple[Size, ...] = ("small", "real", "tenfold")
SPLIT = "0-767,768-799,800-895"
GALPIPE = (sys.executable, "-m", "galpipe")
RELEASE = "c2734eb"  # 0.1.0


class Cost(NamedTuple):
    seconds: float
    megabytes: float  # the peak of the largest process

    def __str__(self) -> str:
        return f"{self.seconds:.2f} s, {self.megabytes:,.0f} MB"


def command(*words: Any, **options: Any) -> Cost:
    """Run a whole process, start-up included."""
    start, peak = time.perf_counter(), 0
    process = psutil.Popen(list(map(str, words)), stdout=subprocess.DEVNULL, **options)
    while process.poll() is None:
        with contextlib.suppress(psutil.Error):
            peak = max(peak, *(member.memory_info().rss for member in [process, *process.children(recursive=True)]))
        with contextlib.suppress(psutil.TimeoutExpired):  # look less often as it runs longer, to leave it the cores
            process.wait(min(0.5, 0.02 + (time.perf_counter() - start) / 20))
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, process.args)
    return Cost(time.perf_counter() - start, peak / 1e6)


def timed(function: Callable[[], Any]) -> tuple[float, Any]:
    start = time.perf_counter()
    result = function()
    return time.perf_counter() - start, result


@dataclass
class Bench:
    data: Path  # holds astrid_sb7.h5, make_tree.py and tng100/
    scratch: Path
    rows: list[tuple[str, str, str, str]] = field(default_factory=list)

    def record(self, operation: str, measured: Any, target: str = "", met: bool | None = None) -> None:
        self.rows.append((operation, str(measured), target, {None: "", True: "met", False: "missed"}[met]))
        print("|", " | ".join(self.rows[-1]), "|", file=sys.__stdout__, flush=True)

    def check(self, name: str, value: float, low: float = -math.inf, high: float = math.inf) -> None:
        target = (
            f"at most {high}" if low == -math.inf else f"at least {low}" if high == math.inf else f"{low} to {high}"
        )
        self.record(name, f"{value:.3f}", target, bool(low <= value <= high))

    def fresh(self, name: str) -> Path:
        shutil.rmtree(self.scratch / name, ignore_errors=True)
        return self.scratch / name

    def raw(self, size: Size) -> Path:
        """A CAMELS tree of real length: 40 or 896 simulations, or 896 with each galaxy ten times."""
        tree = self.scratch / f"raw-{size}"
        if not (tree / "Parameters").exists():
            options = {"small": ["--sims", 40], "real": [], "tenfold": ["--table", self.scratch / "tenfold.h5"]}[size]
            if size == "tenfold":
                self._write_tenfold(self.scratch / "tenfold.h5")
            command(sys.executable, self.data / "make_tree.py", tree, "--subhalos", 19000, *options)
        return tree

    @cached_property
    def release(self) -> Path:
        """The source of the last release. A command that is run with this as its `cwd` imports that galpipe."""
        folder, archive = self.fresh("release"), self.scratch / "release.tar"
        command("git", "archive", "--output", archive, RELEASE, cwd=Path(__file__).parents[1])
        folder.mkdir()
        command("tar", "--extract", "--file", archive, cwd=folder)
        command(sys.executable, "-m", "compileall", "galpipe", cwd=folder)
        return folder

    def work(self, size: Size, of_release: bool = False) -> Path:
        """A work folder that holds the ingested tree."""
        work = self.scratch / f"work-{size}{'-release' * of_release}"
        command(*GALPIPE, "ingest", self.raw(size), "--work", work, cwd=self.release if of_release else None)
        return work

    def _write_tenfold(self, path: Path) -> None:
        import h5py

        with h5py.File(self.data / "astrid_sb7.h5") as real, h5py.File(path, "w") as tenfold:
            for name, values in real.items():
                tenfold[name] = values[:].repeat(10)
