import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure

import galpipe
from galpipe import GalpipeError, plot
from galpipe.plot.canvas import MARK

TRUTHS = np.linspace(0.1, 0.5, 25)


@pytest.fixture
def ax():
    return Figure().subplots()


def predictions(offset=0.0, std=0.02, name="Omega_m"):
    """The errors have a scatter of 0.02."""
    truth = TRUTHS.repeat(400)
    mean = np.random.default_rng(0).normal(truth + offset, 0.02)
    return pd.DataFrame(
        {"simulation": np.arange(25).repeat(400), name: truth, f"{name}_mean": mean, f"{name}_std": std}
    )


@pytest.mark.parametrize(("points", "count"), [("average", 25), ("one", 25), ("all", 10_000)])
def test_the_points_show_a_planted_offset(ax, points, count):
    assert plot.inferred_against_true(predictions(0.05), points=points, ax=ax, c="red", ms=1) is ax
    truth, mean = ax.lines[0].get_xydata().T
    assert (len(truth), ax.lines[0].get_color()) == (count, "red")
    assert np.mean(mean - truth) == pytest.approx(0.05, abs=0.01)


@pytest.mark.parametrize(("name", "scale"), [("Omega_m", "linear"), ("A_SN1", "log")])
def test_the_axes_span_the_prior(ax, name, scale):
    plot.inferred_against_true(predictions(name=name), prior=(0.05, 4), ax=ax)
    assert (ax.get_xscale(), ax.get_yscale()) == (scale, scale)
    assert ax.get_xlim() == ax.get_ylim()
    assert ax.get_xlim()[0] < 0.05 < 4 < ax.get_xlim()[1] < 5.5


def test_error_bars_of_half_the_size_cover_38_percent_at_one_sigma(ax):
    nominal, actual = plot.coverage(predictions(std=0.01), ax=ax).lines[0].get_xydata().T
    assert np.interp(0.683, nominal, actual) == pytest.approx(0.383, abs=0.015)


def test_right_error_bars_follow_the_gaussian_curve_which_is_drawn_once(ax):
    plot.chi2(predictions(), ax=ax)
    plot.chi2(predictions(0.1), ax=ax)
    expected, right, _ = (patch.get_data().values for patch in ax.patches)
    assert right == pytest.approx(expected, abs=0.04)


def test_synthetic_galaxies_are_marked_once_on_a_new_axes():
    frame = predictions()
    ax = plot.coverage(frame)
    assert not ax.texts
    frame.attrs["synthetic"] = True
    plot.coverage(frame.query("simulation < 9"), ax=ax)
    plot.coverage(frame, ax=ax)
    assert [text.get_text() for text in ax.texts] == [MARK]
    assert plot.coverage(predictions().assign(synthetic=True)).texts[0].get_text() == MARK


def test_the_search_shows_the_best_so_far(ax):
    states = ["complete", "pruned", "complete", "complete"]
    plot.search(pd.DataFrame({"number": range(4), "state": states, "value": [2, 0, 3, 1]}), ax=ax)
    assert list(ax.lines[1].get_ydata()) == [2, 2, 1]


def test_a_corner_plots_regions_hold_68_and_95_percent_of_a_correlated_posterior():
    draws = np.random.default_rng(0).multivariate_normal([0, 0], [[1, 0.8], [0.8, 1]], 40_000)
    frame = pd.DataFrame(draws[:20_000], columns=["a", "b"])
    axes = plot.corner(frame, truth={"a": 1, "b": 2}, axes=Figure().subplots(2, 2))
    held = [region.get_paths()[0].contains_points(draws[20_000:]).mean() for region in axes[1, 0].collections]
    assert held == pytest.approx([0.95, 0.68], abs=0.02)
    assert list(axes[1, 0].lines[0].get_xydata()[0]) == [1, 2]


def test_an_explanations_bars_lead_from_the_typical_answer_to_the_galaxys(ax):
    table = pd.DataFrame([{"typical": 0.3, "Mg": 0.01, "Vmax": -0.1, "J": 0.002, "V": 0.001}])
    bars = plot.explanation(table, most=3, ax=ax).patches
    assert [bar.get_x() + bar.get_width() for bar in bars] == pytest.approx([0.2, 0.21, 0.213])


@pytest.mark.slow
def test_a_models_own_tables_are_drawn_and_marked(small_store):
    model = galpipe.train(small_store, "Astrid", epochs=1, members=1, width=16)
    assert list(plot.loss(model.history).lines[0].get_ydata()) == list(model.history["validation_loss"])
    galaxies = galpipe.load(small_store, "Astrid", split="test")
    for ax in (
        plot.loss(model.history),
        plot.ranks(galpipe.score_posteriors(model, galaxies)),
        plot.explanation(model.explain(galaxies[:2]), 1),
        plot.corner(model.sample(galaxies[:1], 500), model)[0, 0],
        plot.subsets(model.predict(galaxies), "SFR"),
        plot.chi2(model.predict(galaxies)),
        plot.many_galaxies(galpipe.score_catalogs(model, galaxies)),
    ):
        assert MARK in [text.get_text() for text in ax.texts]


@pytest.mark.parametrize(
    ("draw", "table", "cause"),
    [
        (plot.chi2, predictions().drop(columns="Omega_m"), "needs the true Omega_m"),
        (plot.coverage, predictions().assign(Omega_m_mean=np.nan), "nothing to draw"),
        (plot.coverage, predictions().assign(sample=["a", "b"] * 5000), "mixes a, b. Choose one: test='a'"),
        (plot.ranking, predictions(), "no column rank"),
        (plot.loss, [1, 2], "takes a DataFrame"),
    ],
)
def test_the_wrong_table_is_explained(ax, draw, table, cause):
    with pytest.raises(GalpipeError, match=cause):
        draw(table, ax=ax)
