"""What a report was made from, so that one which would come out the same is not drawn again."""

from collections.abc import Iterable
from pathlib import Path

import matplotlib

from galpipe import __version__, paths
from galpipe.analysis.earlier import earlier_jobs
from galpipe.analysis.results import Results
from galpipe.errors import GalpipeError
from galpipe.files import fingerprint, read_json, write_json
from galpipe.report.appearance import Appearance

FORMAT = 1
PACKAGE = Path(__file__).parent.parent


class Receipt:
    def __init__(self, results: Results, appearance: Appearance) -> None:
        self.folder = paths.report(results.work)
        self.path = self.folder / ".made-from.json"
        tables = [path for study in results.studies for path in study.folder.glob("[!.]*")]
        tables += paths.rankings(results.work).glob("*.parquet")
        # Whoever edits a figure's code must get the new figure.
        code = [path for part in ("report", "plot", "analysis") for path in (PACKAGE / part).glob("*.*")]
        job = results.title, results.left_out, results.names, [path.name for path in earlier_jobs(results.work)]
        versions = __version__, matplotlib.__version__
        self.made_from = fingerprint(versions, job, repr(appearance), _stamps(tables), _stamps(code))

    def holds(self) -> bool:
        """Whether the report is that of these results, with every file as it was written."""
        try:
            last = read_json(self.path, FORMAT)
            return last["made_from"] == self.made_from and last["stamps"] == self._written(last["files"])
        except (FileNotFoundError, KeyError, GalpipeError):
            return False

    def write(self, files: list[str]) -> None:
        write_json(self.path, {"made_from": self.made_from, "files": files, "stamps": self._written(files)}, FORMAT)

    def _written(self, files: list[str]) -> str:
        return _stamps(self.folder / name for name in files)


def _stamps(files: Iterable[Path]) -> str:
    return fingerprint([(path.name, path.stat().st_size, path.stat().st_mtime_ns) for path in sorted(files)])
