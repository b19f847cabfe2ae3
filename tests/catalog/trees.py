"""Catalogs and raw trees for tests, written without galpipe's own knowledge of the fields."""

import h5py
import numpy as np

NAMES = ["Mg", "MBH", "Mstar", "Mt", "Vmax", "sigma_v", "Zg", "Zstar", "SFR", "J", "V", "Rstar", "Rt", "Rmax"]
HEADER = "#Name Omega_m sigma_8 A_SN1 A_AGN1 A_SN2 A_AGN2 seed"
TABLE = "Parameters/Astrid/CosmoAstroSeed_Astrid_L25n256_LH.txt"
SET = "FOF_Subfind/Astrid/L25n256/LH"


def subhalos(seed, count=12):
    """Every third lies below the usual cut."""
    rng = np.random.default_rng(seed)
    columns = {name: rng.uniform(1, 9, count) * (1e9 if name.startswith("M") else 1) for name in NAMES}
    columns["Mstar"][::3] = rng.uniform(1e8, 4e8, len(columns["Mstar"][::3]))
    return columns


def fields(columns):
    def by_type(gas, stars):
        return np.stack([gas, 7 + gas, 0 * gas, 0 * gas, stars, 3 + stars], axis=1)

    c = {name: np.asarray(values, float) for name, values in columns.items()}
    return {
        "SubhaloMassType": by_type(c["Mg"] / 1e10, c["Mstar"] / 1e10),
        "SubhaloBHMass": c["MBH"] / 1e10,
        "SubhaloMass": c["Mt"] / 1e10,
        "SubhaloVmax": c["Vmax"],
        "SubhaloVelDisp": c["sigma_v"],
        "SubhaloGasMetallicity": c["Zg"],
        "SubhaloStarMetallicity": c["Zstar"],
        "SubhaloSFR": c["SFR"],
        "SubhaloSpin": np.outer(c["J"], [2 / 7, -3 / 7, 6 / 7]),
        "SubhaloVel": np.outer(c["V"], [-1 / 3, 2 / 3, 2 / 3]),
        "SubhaloHalfmassRadType": by_type(c["Rt"], c["Rstar"]),
        "SubhaloHalfmassRad": c["Rt"],
        "SubhaloVmaxRad": c["Rmax"],
    }


def write_catalog(path, columns, omega_m=0.3, z=2.2e-16, dtype="f4", compression=None, flag=None, **header):
    path.parent.mkdir(parents=True, exist_ok=True)
    count = len(columns["Mstar"])
    defaults = {"NumFiles": 1, "Nsubgroups_ThisFile": count, "Nsubgroups_Total": count}
    with h5py.File(path, "w") as file:
        file.create_group("Header").attrs.update(defaults | header, Omega0=omega_m, Redshift=z)
        group = file.create_group("Subhalo")
        for name, values in fields(columns).items() if count else ():
            group.create_dataset(name, data=values.astype(dtype), compression=compression)
        if flag is not None and count:
            group["SubhaloFlag"] = flag
    return path


def write_chunks(path, columns, omega_m=0.3, **options):
    """In four chunks, of which the first and third are empty."""
    count = len(columns["Mstar"])
    parts = [slice(0), slice(count // 2), slice(0), slice(count // 2, count)]
    chunks = [path.with_suffix(f".{number}.hdf5") for number in range(4)]
    for chunk, rows in zip(chunks, parts, strict=True):
        part = {name: values[rows] for name, values in columns.items()}
        write_catalog(chunk, part, omega_m, NumFiles=4, Nsubgroups_Total=count, **options)
    return chunks


def omega_m(number):
    return round(0.1 + 0.002 * number, 3)


def write_table(path, rows=200):
    path.parent.mkdir(parents=True, exist_ok=True)
    lines = [f"LH_{n} {omega_m(n)} {0.6 + n / 1000:.3f} 1.5 2.5 0.5 {1 + n / 100:.2f} {n}" for n in range(rows)]
    path.write_text("\n".join([HEADER, *lines, ""]))
    return path


def catalog(raw, number, snapshot=90):
    return raw / SET / f"LH_{number}" / f"groups_{snapshot:03d}.hdf5"


def write_tree(raw, numbers=range(4), snapshot=90, **options):
    for number in numbers:
        write_catalog(catalog(raw, number, snapshot), subhalos(number), omega_m(number), **options)
    write_table(raw / TABLE)
    return raw


def listing(folder):
    return {path: (path.stat().st_size, path.stat().st_mtime_ns) for path in folder.rglob("*") if path.is_file()}
