"""A slim local CAMELS tree, made from a server's full one."""

import re
import shutil
import tempfile
from collections.abc import Generator, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from galpipe.catalog import layout
from galpipe.catalog.parameters import MAX_BYTES, ParameterTable, read_table
from galpipe.catalog.remote.mirror import Mirror, Refused, Unavailable
from galpipe.catalog.remote.partial import PartialFile
from galpipe.catalog.remote.slim import fetch_slim
from galpipe.catalog.subfind import read_header
from galpipe.errors import GalpipeError
from galpipe.files import atomic

MAX_MISSES = 5  # catalogs of one snapshot that are tried before the server is taken to have none
ACCESS_PAGE = "https://camels.readthedocs.io/en/latest/data_access.html"


@dataclass
class Download:
    mirror: Mirror
    raw: Path
    suite: str
    set: str
    redshifts: list[float]  # the true ones
    present: list[Path]  # from an earlier run
    pending: list[Path]  # relative to the root of either tree
    failed: dict[Path, Unavailable] = field(default_factory=dict)

    @classmethod
    def plan(
        cls, mirror: Mirror, raw: Path, suite: str, set: str, redshifts: Sequence[float], sims: Sequence[range] | None
    ) -> "Download":
        """Fetch the parameter table, which lists the simulations."""
        suite, set = layout.canonical_suite(suite, set), set.upper()
        if not re.fullmatch(r"[\w-]+ \w+", f"{suite} {set}", re.ASCII):
            raise GalpipeError(f"{suite!r} and {set!r} are not a suite and a set, such as Astrid and LH.")
        snapshots = dict(layout.snapshot(suite, z) for z in sorted(redshifts))
        numbers = _table(mirror, raw, suite, set).numbers
        names = [name for name, number in numbers.items() if not sims or any(number in span for span in sims)]
        if not names:
            held = f"{min(numbers.values())}-{max(numbers.values())}"
            raise GalpipeError(f"--sims names none of the simulations of {suite} {set}, which are {held}.")
        paths = [layout.catalog_path(suite, set, name, snapshot) for snapshot in snapshots for name in names]
        download = cls(mirror, raw, suite, set, list(snapshots.values()), [], [])
        for path in paths:
            (download.present if _is_whole(raw / path) else download.pending).append(path)
        return download

    def fetch_first(self) -> int:
        """Fetch one catalog of each snapshot, to learn that the server has it. Returns the bytes that all will take."""
        total = 0
        for name in dict.fromkeys(path.name for path in self.pending):
            paths = [path for path in self.pending if path.name == name]
            for path in paths[:MAX_MISSES]:
                before = self.mirror.received
                self.pending.remove(path)
                if self._fetch(path):
                    total += (self.mirror.received - before) * len(paths)
                    break
            else:
                if all(path.name != name for path in self.present):
                    raise self._explain(self.failed[paths[0]], name)
        return total

    def run(self, workers: int) -> Generator[bool]:
        """Whether each remaining catalog has arrived. Those that the server cannot give are listed at the end."""
        with ThreadPoolExecutor(workers) as pool:
            try:
                for done in as_completed([pool.submit(self._fetch, path) for path in self.pending]):
                    yield done.result()
            finally:
                self.mirror.stopped.set()
                pool.shutdown(cancel_futures=True)
        if self.failed:
            faults = sorted(map(str, self.failed.values()))
            listed = "".join(f"\n  {fault}" for fault in faults[:20]) + "\n  ..." * (len(faults) > 20)
            raise GalpipeError(
                f"{len(faults):,} of the catalogs are missing, private or damaged on the server:{listed}\n"
                f"Any others are in {self.raw}, ready for ingest. Check --z and --sims, or repeat the command later."
            )

    def _fetch(self, path: Path) -> bool:
        try:
            fetch_slim(self.mirror, path.as_posix(), self.raw / path)
        except Unavailable as error:
            self.failed[path] = error
        return path not in self.failed

    def _explain(self, error: Unavailable, name: str) -> GalpipeError:
        if not isinstance(error, Refused):
            return GalpipeError(f"{error}. Check --url.")
        if private := _explain_private(error, self.suite):
            return private
        z = layout.REDSHIFTS[int(Path(name).stem.removeprefix("groups_"))]
        return GalpipeError(
            f"{error}. The snapshot at z = {z:g} is missing for the first simulations asked of "
            f"{self.suite} {self.set}. Choose another --z, or other --sims."
        )


def _explain_private(error: Refused, suite: str) -> GalpipeError | None:
    if not error.private and layout.split_volume(suite)[0] not in layout.PRIVATE_SUITES:
        return None
    return GalpipeError(
        f"{error}. {suite} is private. Ask for it with the form at {ACCESS_PAGE}, "
        "then give --url https://USER:PASSWORD@HOST/FOLDER."
    )


def _is_whole(path: Path) -> bool:
    try:
        read_header(path)
    except (GalpipeError, FileNotFoundError):
        return False
    return True


def _table(mirror: Mirror, raw: Path, suite: str, set: str) -> ParameterTable:
    path = layout.table_path(suite, set)
    if not (raw / path).exists():
        with tempfile.TemporaryDirectory() as staging:  # so that a login page never becomes the table
            _stage_table(mirror, Path(staging), suite, set)
            for staged in sorted(Path(staging).iterdir(), key=lambda staged: staged.name == path.name):
                with atomic(raw / path.with_name(staged.name)) as scratch:
                    shutil.copyfile(staged, scratch)
    return read_table(raw / path, set)


def _stage_table(mirror: Mirror, folder: Path, suite: str, set: str) -> None:
    path = _copy_table(mirror, folder, suite, set)
    if set.startswith("SB"):
        with suppress(Refused):  # only a table with no header needs it, and read_table then says so
            _copy(mirror, path.with_name(layout.info_path(suite, set).name), folder)
    try:
        read_table(folder / path.name, set)
    except GalpipeError as error:
        cause = str(error).replace(str(folder / path.name), "it")
        raise GalpipeError(f"{mirror.url}/{path} is not a parameter table. Check --url. ({cause})") from error


def _copy_table(mirror: Mirror, folder: Path, suite: str, set: str) -> Path:
    """Returns where the server keeps it."""
    refusals = []
    for home in layout.table_folders(suite):
        path = Path("Parameters", home, layout.table_path(suite, set).name)
        try:
            _copy(mirror, path, folder)
        except Refused as error:
            refusals.append(error)
        else:
            return path
    raise _explain_private(refusals[0], suite) or GalpipeError(
        f"{refusals[0]}. The server has no {set} set of {suite}. Check --set, --url and --suite: "
        f"CAMELS has {', '.join(layout.SUITES)} and IllustrisTNG-L50n512."
    )


def _copy(mirror: Mirror, path: Path, folder: Path) -> None:
    with PartialFile() as file:
        mirror.fill(path.as_posix(), file, [(0, MAX_BYTES + 1)])
        (folder / path.name).write_bytes(file.read(MAX_BYTES + 1))
