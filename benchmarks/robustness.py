"""Error bars outside the training code, adaptation, and other kinds of overconfidence. Omega_b is given throughout."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

import galpipe
from benchmarks import development
from benchmarks.harness import SPLIT, Bench, timed
from benchmarks.scoring import QUIET, catalog_answers, describe, score

TASK = {"given": "Omega_b", "split": SPLIT}
NOISE = {"Mstar": 0.1, "Mg": 0.2, "Vmax": 0.05, "Zstar": 0.15, "Rstar": 0.1}
WITHOUT_H = dict.fromkeys(["Mg", "MBH", "Mstar", "Mt", "Rstar", "Rt", "Rmax"], 1 / 0.6711)
OMEGA_M_SERIES = [f"1P_1_{step}" for step in ("n5", "n3", "n1", "0", "1", "3", "5")]


def check_default(bench: Bench, name: str, model: galpipe.Model, galaxies: pd.DataFrame, most: float) -> pd.DataFrame:
    """Flagged or not. Returns the answers for whole simulations."""
    rows = model.predict(galaxies, same_code=False, **QUIET).dropna(subset="Omega_m_mean")
    bench.check(f"{name}: chi2 of single galaxies ({sharpness(rows)})", score(rows)["chi2"], high=most)
    for size in (10, 100, None):
        answers = catalog_answers(model, rows, size, same_code=False)
        passed = f"{answers['in_distribution'].mean():.0%} in distribution"
        bench.check(f"{name}: chi2 of {size or 'all'} ({sharpness(answers)}, {passed})", score(answers)["chi2"], high=3)
    within = abs(answers["Omega_m_mean"] - answers["Omega_m"]) < 3 * answers["Omega_m_std"]
    bench.check(f"{name}: share of whole simulations within 3 sigma", within.mean(), low=0.95)
    return answers


def sharpness(rows: pd.DataFrame) -> str:
    return f"RMSE {score(rows)['rmse']:.4f}, sigma {rows['Omega_m_std'].mean():.4f}"


def measure_other_codes(bench: Bench, sb7: pd.DataFrame) -> None:
    sets = development.read(bench.data)
    for one in sets:
        sizes = development.sizes(sb7, [other for other in sets if other.code != one.code])
        task = TASK | one.task | {"systematics": {name: sizes[name] for name in one.properties if name in sizes}}
        model = galpipe.train(sb7, **task)
        bench.record(f"{one.name}, as the same code", describe(score(model.predict(one.galaxies, same_code=True))))
        check_default(bench, f"{one.name}, sizes without {one.code}", model, one.galaxies, 2)


def measure_shifts(bench: Bench, sb7: pd.DataFrame, model: galpipe.Model, test: pd.DataFrame) -> None:
    whole = check_default(bench, "SB7", model, test, 2)
    bench.check("SB7: default RMSE of a galaxy", score(model.predict(test, same_code=False))["rmse"], high=0.052)
    bench.check("SB7: default RMSE of a simulation", score(whole)["rmse"], high=0.033)

    noisy = galpipe.train(sb7, **TASK, properties=list(NOISE), errors=NOISE)
    rng = np.random.default_rng(0)
    observed = scaled(test, {name: 10 ** rng.normal(0, dex, len(test)) for name, dex in NOISE.items()})
    for name, (used, galaxies) in {
        "SB7 without h": (model, scaled(test, WITHOUT_H)),
        "SB7, Mstar +0.2 dex": (model, scaled(test, {"Mstar": 10**0.2})),
        "Five noisy properties, Mstar +0.2 dex": (noisy, scaled(observed, {"Mstar": 10**0.2})),
        "Five noisy properties, Vmax +10%": (noisy, scaled(observed, {"Vmax": 1.1})),
    }.items():
        check_default(bench, name, used, galaxies, 3)


def scaled(galaxies: pd.DataFrame, factors: dict) -> pd.DataFrame:
    return galaxies.assign(**{name: galaxies[name] * factor for name, factor in factors.items()})


def measure_adaptation(bench: Bench) -> None:
    work, tng = bench.work("real"), development.read(bench.data)[0]
    training, model = timed(lambda: galpipe.train(work, **TASK, properties=tng.properties))
    series = tng.galaxies[tng.galaxies["simulation"].isin(OMEGA_M_SERIES)]
    for known, most in {("1P_1_0",): (0.8, 0.5), ("1P_1_n3", "1P_1_0", "1P_1_3"): (0.7, np.inf)}.items():
        is_known = series["simulation"].isin(known)
        seconds, adapted = timed(lambda: galpipe.adapt(model, series[is_known], work, **QUIET))  # noqa: B023
        name, others = f"Adapted on {', '.join(known)}", series[~is_known]
        galaxies = [one.predict(others, same_code=True, **QUIET) for one in (model, adapted)]
        wholes = [catalog_answers(one, others, None, same_code=True) for one in (model, adapted)]
        for kind, (before, after), limit in zip(
            ["galaxies", "whole simulations"], [galaxies, wholes], most, strict=True
        ):
            ratio = score(after)["rmse"] / score(before)["rmse"]
            bench.check(f"{name}, {kind}: RMSE over the unadapted ({sharpness(after)})", ratio, high=limit)
            bench.check(f"{name}, {kind}: chi2", score(after)["chi2"], high=2)
        bench.check(f"{name}: time ({seconds:.1f} s) over that of training", seconds / training, high=1)


def measure_few_simulations(bench: Bench, sb7: pd.DataFrame) -> None:
    found = []
    for choice in range(10):
        order = np.random.default_rng(choice).permutation(sb7["simulation"].unique())
        shuffled = sb7.assign(simulation=sb7["simulation"].map(pd.Series(range(len(order)), order))).query(
            "simulation < 280"
        )
        model = galpipe.train(shuffled, given="Omega_b", split="0-69,70-79,80-279")
        others = shuffled.query("simulation >= 80")
        whole = score(catalog_answers(model, others, None, same_code=True))
        found.append(score(model.predict(others)) | {"whole": whole["chi2"]})
    table = pd.DataFrame(found)
    summary = f"least {table['chi2'].min():.2f}; mean RMSE {table['rmse'].mean():.4f}"
    bench.check(f"Ten choices of 70 simulations: greatest chi2 on 200 others ({summary})", table["chi2"].max(), high=2)
    bench.check(f"The same for whole simulations (mean {table['whole'].mean():.2f})", table["whole"].max(), high=3)


def mixtures(test: pd.DataFrame, most_apart: float) -> Iterator[pd.DataFrame]:
    """Equal parts of two simulations that are 0.15 to 0.2 apart in Omega_m, under their mean Omega_b."""
    truths = test.groupby("simulation").agg(m=("Omega_m", "first"), b=("Omega_b", "first"), n=("Mstar", "size"))
    truths = truths.query("n >= 50").reset_index()
    pairs = truths.merge(truths, "cross").query("0.15 <= m_y - m_x <= 0.2")
    pairs = pairs[abs(np.log(pairs["b_y"] / pairs["b_x"])) <= np.log(most_apart)]
    simulations = test.sample(frac=1, random_state=0).groupby("simulation")
    for number, pair in enumerate(pairs.sample(min(len(pairs), 150), random_state=0).itertuples()):
        parts = [
            simulations.get_group(one)[: min(pair.n_x, pair.n_y)] for one in (pair.simulation_x, pair.simulation_y)
        ]
        mixed = pd.concat(parts).sample(frac=1, random_state=0)
        yield mixed.assign(simulation=number, Omega_b=(pair.b_x + pair.b_y) / 2)


def measure_mixtures(bench: Bench, model: galpipe.Model, test: pd.DataFrame) -> None:
    for name, most_apart in {"Omega_b within 10%": 1.1, "any two Omega_b": np.inf}.items():
        mixed = pd.concat(mixtures(test, most_apart), ignore_index=True)
        for same_code in (True, False):
            for size in (100, None):
                passed = catalog_answers(model, mixed, size, same_code=same_code)["in_distribution"].mean()
                origin = "same code" if same_code else "default"
                bench.check(f"Hidden mixtures that pass ({name}; {origin}; {size or 'all'})", passed, high=0.1)


def measure_flag_by_mass(bench: Bench, model: galpipe.Model, test: pd.DataFrame) -> None:
    flagged = model.predict(test).groupby(np.log10(test["Mstar"]) // 0.5 / 2)["outlier"].agg(["mean", "size"])
    shares = flagged.query("size >= 200")["mean"]
    listed = ", ".join(f"{mass}: {share:.1%}" for mass, share in shares.items())
    bench.check(f"Greatest share flagged in a half-decade of Mstar ({listed})", shares.max(), high=0.05)


def measure(bench: Bench) -> None:
    work = bench.work("real")
    sb7, model = development.sb7(bench), galpipe.train(work, **TASK)
    test = galpipe.load(work, split="test", splits=SPLIT)
    measure_other_codes(bench, sb7)
    measure_shifts(bench, sb7, model, test)
    measure_adaptation(bench)
    measure_few_simulations(bench, sb7)
    measure_mixtures(bench, model, test)
    measure_flag_by_mass(bench, model, test)
