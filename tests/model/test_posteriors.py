"""Draws, densities, quantiles, priors and explanations, on synthetic galaxies whose posterior is known."""

import numpy as np
import pandas as pd
import pytest
from torch.quasirandom import SobolEngine

import galpipe
from galpipe import GalpipeError
from tests.conftest import run

pytestmark = pytest.mark.slow
NOISE = 0.25  # of ln Omega_m, from one galaxy
OWN = {"same_code": True, "notify": lambda message: None}
GRID = np.linspace(0.1, 0.5, 2001)


@pytest.fixture(scope="module")
def toy():
    """A simulation has galaxies in proportion to Omega_m. Vmax shows Omega_m, Mg the baryon fraction, and V nothing."""
    rng = np.random.default_rng(0)
    evenly = SobolEngine(2, scramble=True, seed=0).draw(1000).numpy()  # as in CAMELS; random draws would bend the prior
    truths = pd.DataFrame([0.1, 0.01] + [0.4, 0.08] * evenly, columns=["Omega_m", "Omega_b"])
    frame = truths.loc[truths.index.repeat(rng.poisson(300 * truths["Omega_m"]))].reset_index(names="simulation")
    frame["Mstar"], frame["V"] = 10 ** rng.uniform(9, 10, len(frame)), rng.lognormal(5, 0.5, len(frame))
    frame["Vmax"] = 400 * frame["Omega_m"] * rng.lognormal(0, NOISE, len(frame))
    frame["Mg"] = 1e11 * frame["Omega_b"] / frame["Omega_m"] * rng.lognormal(0, 0.1, len(frame))
    return frame


@pytest.fixture(scope="module")
def joint(toy):
    return galpipe.train(toy, parameters="Omega_b,Omega_m", split="0-799,800-849,850-999", width=64)


@pytest.fixture(scope="module")
def single(toy):
    return galpipe.train(toy, properties="Mstar,Vmax,V", split="0-799,800-849,850-999", width=32)


@pytest.fixture(scope="module")
def unseen(toy):
    return toy.query("simulation >= 850")


@pytest.mark.parametrize("options", [{}, {"same_code": False}, {"prior": "uniform"}])
@pytest.mark.parametrize("by", [None, "simulation"])
def test_means_sigmas_and_quantiles_are_those_of_the_draws(joint, unseen, by, options):
    galaxies, options = unseen[: 600 if by else 8], OWN | options
    draws = joint.sample(galaxies, 20_000, by=by, **options)
    rows = (
        joint.combine(galaxies, by=by, quantiles=[0.16], **options)
        if by
        else joint.predict(galaxies, quantiles=[0.16], **options)
    )
    assert (
        draws.shape == (len(rows), 20_000, 2)
        and (draws >= np.float32([0.01, 0.1])).all()
        and (draws <= np.float32([0.09, 0.5]) + 1e-7).all()
    )
    for values, name in zip(np.moveaxis(draws, -1, 0), ["Omega_b", "Omega_m"], strict=True):
        assert (abs(values.mean(1) - rows[f"{name}_mean"]) < 0.05 * rows[f"{name}_std"]).all()
        np.testing.assert_allclose(values.std(1), rows[f"{name}_std"], rtol=0.04)
        np.testing.assert_allclose((values < rows[[f"{name}_q0.16"]].to_numpy()).mean(1), 0.16, atol=0.015)


@pytest.mark.parametrize("by", [None, "simulation"])
def test_joint_draws_cover_the_baryon_fraction(joint, unseen, by):
    galaxies = unseen.groupby("simulation").head(10)
    draws = joint.sample(galaxies, 500, by=by, **OWN)
    truths = galaxies.groupby(by).first() if by else galaxies
    ranks = (draws[..., 0] / draws[..., 1] < truths.eval("Omega_b / Omega_m").to_numpy()[:, None]).mean(1)
    assert np.mean(abs(ranks - 0.5) < 0.34) == pytest.approx(0.68, abs=0.12 if by else 0.05)


def test_the_density_is_normalised_in_the_parameters_own_units(single, joint, unseen):
    density = np.exp(single.log_prob(unseen[:5], GRID[None, :, None], **OWN))
    np.testing.assert_allclose(np.trapezoid(density, GRID), 1, atol=0.01)
    assert single.log_prob(unseen[:1], [0.6], **OWN) == -np.inf
    truths = unseen[["Omega_b", "Omega_m"]][:5]
    np.testing.assert_array_equal(joint.log_prob(unseen[:5], **OWN), joint.log_prob(unseen[:5], truths, **OWN))


@pytest.mark.parametrize(
    ("prior", "density"),
    [
        (None, GRID),
        ("uniform", 1),
        ({"Omega_m": (0.35, 0.05)}, np.exp(-0.5 * ((GRID - 0.35) / 0.05) ** 2)),
        (lambda values: -2 * np.log(values["Omega_m"]), GRID**-2),
    ],
    ids=["learnt", "uniform", "gaussian", "function"],
)
def test_each_prior_gives_its_known_posterior(single, prior, density):
    weights = density * np.exp(-0.5 * (np.log(GRID / 0.25) / NOISE) ** 2)
    row = single.predict(pd.DataFrame({"Mstar": [3e9], "Vmax": 100, "V": 150}), prior=prior, **OWN).iloc[0]
    assert row["Omega_m_mean"] == pytest.approx(np.average(GRID, weights=weights), abs=0.007)


def test_under_a_prior_the_nodes_of_only_a_few_galaxies_are_held_at_once(single, unseen):
    sizes = []

    def flat(values):
        sizes.append(values["Omega_m"].size)
        return 0 * values["Omega_m"]

    assert single.predict(unseen[:600], prior=flat, **OWN)["Omega_m_mean"].notna().all()
    assert len(sizes) > 1 and max(sizes) <= 2**18


@pytest.mark.parametrize("seed", [None, "one"])
def test_a_seed_that_another_process_could_not_repeat_is_refused(single, unseen, seed):
    with pytest.raises(GalpipeError, match="whole number"):
        single.sample(unseen[:2], 1, seed=seed, **OWN)


def test_a_prior_that_a_catalog_rules_out_gives_no_number(single, unseen):
    low = unseen[unseen["Omega_m"] == unseen["Omega_m"].min()]
    row = single.combine(low, prior={"Omega_m": (0.49, 0.001)}, **OWN).iloc[0]
    assert np.isnan(row["Omega_m_mean"]) and "the prior leaves" in row["reason"]


def test_the_command_writes_quantiles_and_a_likelihood_of_the_known_width(single, unseen, tmp_path):
    middling = (unseen["Omega_m"] - 0.3).abs().idxmin()
    galaxies = unseen[unseen["simulation"] == unseen["simulation"][middling]][:25]
    galaxies.to_csv(tmp_path / "table.csv", index=False)
    single.save(tmp_path / "model")
    options = "--same-code", "--combine", "--quantiles", "0.16,0.84", "--prior", "uniform", "--likelihood", "grid.csv"
    run("galpipe", "predict", "model", "table.csv", *options, "--out", "answer.parquet", cwd=tmp_path)
    row, grid = pd.read_parquet(tmp_path / "answer.parquet").iloc[0], pd.read_csv(tmp_path / "grid.csv")
    assert row["Omega_m_q0.16"] < row["Omega_m_mean"] < row["Omega_m_q0.84"]
    weights, logs = np.exp(grid["log_likelihood"]), np.log(grid["Omega_m"])
    assert np.average(logs, weights=weights) == pytest.approx(np.log(galaxies["Vmax"] / 400).mean(), abs=0.04)
    assert np.cov(logs, aweights=weights) ** 0.5 == pytest.approx(NOISE / 5, rel=0.35)


def test_an_explanation_adds_up_and_names_the_property_that_knows(single, unseen):
    galaxies = unseen[::50].assign(V=lambda frame: frame["V"].mask(frame.index == frame.index[0]))
    parts, rows = single.explain(galaxies, **OWN), single.predict(galaxies, **OWN)
    np.testing.assert_allclose(parts.sum(axis=1, skipna=False), rows["Omega_m_mean"], atol=1e-5)
    assert parts.iloc[0].isna().all() and parts["Vmax"].std() > 8 * max(parts["V"].std(), parts["Mstar"].std())


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"quantiles": [16]}, "between 0 and 1"),
        ({"quantiles": 0.5}, "a list"),
        ({"same_code": {"Omega_b": 0.049}}, "given="),
        ({"given": "Omega_b=0.049"}, "a dict"),
        ({"prior": {"Omega_m": 0.3}}, "needs a mean"),
        ({"prior": "flat"}, "no prior 'flat'"),
        ({"prior": {"h": (0.7, 0.1)}}, "names h"),
        ({"prior": {"Omega_m": (0.3, 0)}}, "above zero"),
    ],
)
def test_a_bad_question_is_explained(single, unseen, options, message):
    with pytest.raises(GalpipeError, match=message):
        single.predict(unseen[:3], **options)
