"""The outlier flag, the combination and noisy inputs, on real galaxies of the model's own code and TNG100-2."""

import pandas as pd

import galpipe
from benchmarks.development import tng100_2
from benchmarks.harness import SPLIT, Bench
from benchmarks.scoring import QUIET, score
from galpipe.catalog.properties import PROPERTIES
from galpipe.dataset.galaxies import unseen_galaxies
from galpipe.dataset.sources import scope_of

TASK = {"suite": "Astrid", "set": "SB7", "given": ["Omega_b"], "split": SPLIT}
DRAWS = 20


def test_galaxies(bench: Bench, model: galpipe.Model) -> pd.DataFrame:
    scope = scope_of(bench.work("real"), dict(model.card.task), "benchmark")
    return unseen_galaxies(scope, scope.datasets[0])


def flag_figures(rows: pd.DataFrame) -> dict[str, float]:
    bad, kept = (abs(rows["Omega_m_mean"] - rows["Omega_m"]) >= 7**0.5 * rows["Omega_m_std"]), rows[~rows["outlier"]]
    return {
        "AUROC for chi2 >= 7": (rows["outlier_score"].rank()[bad].mean() - (bad.sum() + 1) / 2) / (~bad).sum(),
        "share kept": len(kept) / len(rows),
        "chi2 of those kept": score(kept)["chi2"],
        "RMSE of those kept over that of all": score(kept)["rmse"] / score(rows)["rmse"],
        "share of spurious objects flagged": rows["outlier"][rows["SubhaloFlag"] == 0].mean(),
    }


def measure_flag(bench: Bench, model: galpipe.Model, test: pd.DataFrame) -> None:
    bench.check("Share of test galaxies flagged", model.predict(test)["outlier"].mean(), high=0.02)
    rows = model.predict(tng100_2(bench.data), same_code=True, **QUIET)
    bench.record("TNG100-2, all galaxies", "RMSE {rmse:.4f}, chi2 {chi2:.2f}".format(**score(rows)))
    limits = [{"low": 0.85}, {"low": 0.7}, {"high": 1.6}, {"high": 0.75}, {"low": 0.95}]
    for (name, value), limit in zip(flag_figures(rows).items(), limits, strict=True):
        bench.check(f"TNG100-2: {name}", value, **limit)


def measure_combination(bench: Bench, model: galpipe.Model, test: pd.DataFrame) -> None:
    def combined(rows: pd.DataFrame) -> pd.DataFrame:
        answers = model.combine(rows, by="simulation")
        return answers.assign(Omega_m=answers["simulation"].map(rows.groupby("simulation")["Omega_m"].first()))

    whole = combined(test)
    averaged = model.predict(test).groupby("simulation")[["Omega_m", "Omega_m_mean", "Omega_m_std"]].mean()
    ours, theirs = score(whole)["rmse"], score(averaged)["rmse"]
    bench.check(f"Combined RMSE ({ours:.4f}) over that of Eq. 9 ({theirs:.4f})", ours / theirs, high=0.5)
    shuffles = [test.sample(frac=1, random_state=seed).groupby("simulation") for seed in range(DRAWS)]
    subsamples = {
        size: pd.concat(combined(simulations.head(size)) for simulations in shuffles) for size in (1, 10, 100)
    }
    for size, answers in (subsamples | {"all": whole}).items():
        found = score(answers)
        bench.check(f"Combining {size}: chi2 (RMSE {found['rmse']:.4f})", found["chi2"], 0.7, 1.4)
        bench.check(f"Combining {size}: share in distribution", answers["in_distribution"].mean(), low=0.93)

    large = test[test.groupby("simulation")["Mstar"].transform("size") >= 1000]
    heaviest = large[large.groupby("simulation")["Mstar"].rank(pct=True) > 0.9]
    for name, answers in {
        "TNG100-2": model.combine(tng100_2(bench.data), same_code=True, **QUIET),
        "the most massive tenth of test simulations with 1,000 galaxies or more": combined(heaviest),
    }.items():
        passed = answers["in_distribution"].sum()
        bench.record(f"In distribution: {name}", f"{passed} of {len(answers)}", "none", not passed)
    for name, rows in {"Mstar >= 1e9": large.query("Mstar >= 1e9"), "SFR > 0": large.query("SFR > 0")}.items():
        answers = combined(rows)
        found = f"{answers['in_distribution'].sum()} of {len(answers)}; chi2 {score(answers)['chi2']:.2f}"
        bench.record(f"In distribution: those simulations' galaxies with {name}", found)


def measure(bench: Bench) -> None:
    model = galpipe.train(bench.work("real"), **TASK)
    test = test_galaxies(bench, model)
    measure_flag(bench, model, test)
    measure_combination(bench, model, test)
    noisy = galpipe.train(bench.work("real"), **TASK, errors=dict.fromkeys(PROPERTIES, 0.1))
    found = score(noisy.predict(test_galaxies(bench, noisy)))
    bench.check(f"With 0.1 dex of noise: chi2 (RMSE {found['rmse']:.4f})", found["chi2"], 0.9, 1.2)
