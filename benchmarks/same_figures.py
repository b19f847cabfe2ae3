"""`galpipe report`, with only those figures that an earlier report has.

Usage: python -m benchmarks.same_figures EARLIER_REPORT WORK
"""

import sys
from pathlib import Path

from galpipe.process import as_command

if __name__ == "__main__":
    with as_command():
        from galpipe.report import build
        from galpipe.report.figures import figure_specs
        from galpipe.report.making import make_report

        earlier, work = map(Path, sys.argv[1:])
        build.figure_specs = lambda results: (  # type: ignore[attr-defined]
            spec for spec in figure_specs(results) if (earlier / f"{spec.stem}.png").exists()
        )
        make_report(work)
