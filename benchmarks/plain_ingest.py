"""The baseline for ingest, as the method's public code does it: one process, two passes, a text file out.

Usage: python -m benchmarks.plain_ingest RAW OUT.txt
"""

import sys
from pathlib import Path

import h5py
import numpy as np

MASS_CUT = 5e8


def main(raw: Path, out: Path) -> None:
    paths = sorted(raw.rglob("groups_090.hdf5"), key=lambda path: int(path.parent.name.split("_")[1]))
    counts = []
    for path in paths:
        with h5py.File(path) as file:
            counts.append(np.count_nonzero(file["Subhalo/SubhaloMassType"][:, 4] * 1e10 >= MASS_CUT))
    starts = np.cumsum([0, *counts])
    galaxies = np.zeros((starts[-1], 14), np.float32)
    for path, start, stop in zip(paths, starts, starts[1:], strict=False):
        with h5py.File(path) as file:
            subhalos = file["Subhalo"]
            masses = subhalos["SubhaloMassType"][:] * 1e10
            columns = [
                masses[:, 0],
                subhalos["SubhaloBHMass"][:] * 1e10,
                masses[:, 4],
                subhalos["SubhaloMass"][:] * 1e10,
                subhalos["SubhaloVmax"][:],
                subhalos["SubhaloVelDisp"][:],
                subhalos["SubhaloGasMetallicity"][:],
                subhalos["SubhaloStarMetallicity"][:],
                subhalos["SubhaloSFR"][:],
                np.linalg.norm(subhalos["SubhaloSpin"][:], axis=1),
                np.linalg.norm(subhalos["SubhaloVel"][:], axis=1),
                subhalos["SubhaloHalfmassRadType"][:][:, 4],
                subhalos["SubhaloHalfmassRad"][:],
                subhalos["SubhaloVmaxRad"][:],
            ]
        kept = np.flatnonzero(masses[:, 4] >= MASS_CUT)
        for index, column in enumerate(columns):
            galaxies[start:stop, index] = column[kept]
    np.savetxt(out, galaxies)
    np.savetxt(out.with_suffix(".offsets"), np.column_stack([starts[:-1], counts]), fmt="%d")


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]))
