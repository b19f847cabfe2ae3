"""`train --like` on mock surveys of SB7's test simulations, and on four real catalogs as they are downloaded."""

import numpy as np
import pandas as pd

import galpipe
from benchmarks.harness import GALPIPE, SPLIT, Bench, command
from benchmarks.scoring import QUIET, catalog_answers, score
from benchmarks.training import TRAIN

TASK = {"given": "Omega_b", "split": SPLIT, "select": "SFR>0"}
ERRORS = {"Mstar": 0.08, "Vmax": 0.04, "Zstar": 0.08, "SFR": 0.15, "Rstar": 0.06}  # dex, for a middling galaxy
GAPS = 0.25
CATALOGS = {
    "sparc": "SPARC_Lelli2016c.mrt",
    "xgass": "xGASS_representative_sample.fits",
    "phangs": "apjsac17f3t4_mrt.txt",
    "lvdb": "dwarf_all.csv",
}


def mock_survey(
    galaxies: pd.DataFrame, seed: int, quality: float | None = None, gaps: float = GAPS, limits: bool = True
) -> pd.DataFrame:
    """Star-forming and flux-limited. Errors vary tenfold between galaxies, unless they all have one `quality`."""
    rng = np.random.default_rng(seed)
    is_seen = (galaxies["SFR"] > 0) & (rng.random(len(galaxies)) < (galaxies["Mstar"] / 1e10) ** 0.75)
    table = pd.DataFrame(galaxies.loc[is_seen, ["simulation", "Omega_m", "Omega_b", *ERRORS]].to_dict("list"))
    table["quality"] = 10 ** rng.uniform(-0.5, 0.5, len(table)) if quality is None else quality
    for name, dex in ERRORS.items():
        table[f"e_{name} [dex]"] = dex * table["quality"]
        table[name] *= 10 ** rng.normal(0, table[f"e_{name} [dex]"])
    if limits:
        threshold = 0.15 * 10 ** rng.uniform(-0.5, 0.5, len(table))
        table["l_SFR"], table["SFR"] = np.where(table["SFR"] < threshold, "<", ""), np.maximum(table["SFR"], threshold)
    for name in list(ERRORS)[1:]:
        table[name] = table[name].mask(rng.random(len(table)) < gaps)
    return table


def measure_mocks(bench: Bench) -> None:
    work = bench.work("real")
    test = galpipe.load(work, split="test", splits=SPLIT)
    model = galpipe.train(work, **TASK, like=mock_survey(test, 0))
    surveys = [mock_survey(test, seed) for seed in range(1, 6)]
    rows = model.predict(pd.concat(surveys, ignore_index=True), same_code=True, **QUIET)
    bench.check("Mock surveys: share of rows answered", rows["Omega_m_mean"].notna().mean(), low=0.99)
    for name, kind in {
        "precise": rows["quality"] < 10**-0.25,
        "noisy": rows["quality"] > 10**0.25,
        "incomplete": rows[list(ERRORS)].isna().any(axis=1),
        "limited": (rows["l_SFR"] == "<") & rows["SFR"].notna(),
    }.items():
        found, flagged = score(rows[kind]), rows["outlier"][kind].mean()
        bench.check(f"Chi2 of {name} rows (RMSE {found['rmse']:.4f}, {flagged:.1%} flagged)", found["chi2"], 0.8, 1.25)
    for size in (10, 100, None):
        answers = pd.concat(catalog_answers(model, survey, size, same_code=True) for survey in surveys)
        found, passed = score(answers), answers["in_distribution"].mean()
        bench.check(
            f"Chi2 of {size or 'all'} (RMSE {found['rmse']:.4f}, {passed:.0%} in distribution)", found["chi2"], 0.6, 1.5
        )

    for name, (quality, absent) in {
        "precise": (0.4, []),
        "noisy": (2.5, []),
        "without Zstar": (1.0, ["Zstar"]),
    }.items():
        table = mock_survey(test, 6, quality, gaps=0, limits=False).assign(**dict.fromkeys(absent, np.nan))
        special = galpipe.train(work, **TASK, like=table)
        detected = table[table["SFR"] > 0.5]  # above every threshold, so that both models have seen such rows
        ours, theirs = (score(one.predict(detected, same_code=True, **QUIET))["rmse"] for one in (model, special))
        bench.check(f"RMSE ({ours:.4f}) over that of a model for just this pattern: {name}", ours / theirs, high=1.05)


def measure_catalogs(bench: Bench) -> None:
    work, model, out = bench.work("real"), bench.scratch / "like.safetensors", bench.scratch / "answer.csv"
    plain = command(*GALPIPE, *TRAIN, "--work", work, "--out", model)
    for name, file in CATALOGS.items():
        table, survey = bench.data / "observed" / file, ("--survey", f"surveys/{name}.toml")
        cost = command(*GALPIPE, *TRAIN, "--work", work, "--like", table, *survey, "--out", model)
        bench.check(f"{name}: time of `train --like` ({cost}) over `train`", cost.seconds / plain.seconds, high=2)
        predict = *GALPIPE, "predict", model, table, *survey, "--given", "Omega_b=0.049", "--out", out
        command(*predict)
        reasons = pd.read_csv(out)["reason"].fillna("answered").value_counts().to_dict()
        command(*predict, "--combine")
        answer = "{Omega_m_mean:.3f} +- {Omega_m_std:.3f}, in distribution: {in_distribution}".format(
            **pd.read_csv(out).iloc[0]
        )
        bench.record(f"{name}: rows, and their combination", f"{reasons}; {answer}")


def measure(bench: Bench) -> None:
    measure_mocks(bench)
    measure_catalogs(bench)
