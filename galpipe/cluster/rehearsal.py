"""The sbatch scripts that a launch would submit, for --dry-run."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from galpipe.cluster.submit import Submitter
from galpipe.files import writable_folder


class Rehearsal(Submitter):
    """submitit writes a script only as it submits it, so this submits to a stand-in for sbatch."""

    def scripts(self, with_ranking: bool) -> list[str]:
        self._scripts: list[str] = []
        self.submit_all(with_ranking)
        return list(dict.fromkeys(self._scripts))  # spare jobs share one

    def submit(self, name: str, dependency: str = "", wave: int = 0, count: int = 1, avoid: Sequence[str] = ()) -> str:
        with TemporaryDirectory() as scratch, _without_slurm(self.launch.work):
            root = str(Path(scratch).resolve())
            job = self._send(Path(f"{root}{self.launch.logs / name}"), name, dependency, wave, count, avoid)
            [script] = job.paths.folder.glob("*_submission.sh")
            self._scripts.append(f"# ---- {name} ----\n{script.read_text().replace(root, '')}")
        return name.upper()


@contextmanager
def _without_slurm(work: Path) -> Iterator[None]:
    """A PATH that holds only stand-ins. They lie near the work folder, since /tmp often forbids programs."""
    with TemporaryDirectory(prefix=".galpipe-", dir=writable_folder(work)) as folder:
        for name in ("sbatch", "srun"):
            program = Path(folder, name)
            program.write_text("#!/bin/sh\necho Submitted batch job 1\n")
            program.chmod(0o700)
        path, os.environ["PATH"] = os.environ.get("PATH", os.defpath), folder
        try:
            yield
        finally:
            os.environ["PATH"] = path
