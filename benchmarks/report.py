"""The demo, and the scoring and drawing of its campaign and of one real study, each beside the release."""

import shutil
import sys
from pathlib import Path

from benchmarks.harness import GALPIPE, Bench, command
from benchmarks.scaling import one_study

SPEED_UP = 2


def measure(bench: Bench) -> None:
    theirs, ours = bench.fresh("demo-release"), bench.fresh("demo")
    before = command(*GALPIPE, "demo", "--work", theirs, cwd=bench.release)
    now = command(*GALPIPE, "demo", "--work", ours)
    bench.record("`galpipe demo`", f"{now}; the release {before}", "no slower", now.seconds <= before.seconds)
    compare(bench, "`galpipe report`, the paper's campaign", theirs, ours, ["report"])
    compare(bench, "Scoring and drawing the paper's campaign", theirs, ours, ["report", "results/studies"])

    theirs, ours = one_study(bench, "small", of_release=True)[0], one_study(bench, "small")[0]
    compare(bench, "`galpipe report`, one study of real galaxies", theirs, ours, ["report"])


def compare(bench: Bench, operation: str, theirs: Path, ours: Path, outputs: list[str]) -> None:
    """Each side makes its `outputs` afresh. Today's report has more figures, so it is timed with and without them."""

    def seconds(work: Path, *words: object, cwd: Path | None = None) -> float:
        for output in outputs:
            shutil.rmtree(work / output)
        return command(*words, work, cwd=cwd).seconds

    before = seconds(theirs, *GALPIPE, "report", "--work", cwd=bench.release)
    now = seconds(ours, sys.executable, "-m", "benchmarks.same_figures", theirs / "report")
    if not (same := _figures(ours)) or same != _figures(theirs):
        raise RuntimeError(f"{ours} and {theirs} do not have the same figures.")
    whole = seconds(ours, *GALPIPE, "report", "--work")
    bench.record(
        f"{operation}, the same {len(same)} figures",
        f"{now:.1f} s; the release {before:.1f} s: {before / now:.1f}x. With all {len(_figures(ours))}, {whole:.1f} s",
        f"at least {SPEED_UP}x",
        before / now >= SPEED_UP,
    )


def _figures(work: Path) -> set[str]:
    return {path.name for path in (work / "report").rglob("*.png")}
