import numpy as np
import pytest
from made_up_results import runs, stored
from matplotlib.colors import to_hex
from matplotlib.figure import Figure

import biconjugate as bc

pytestmark = pytest.mark.filterwarnings("error")

nan = np.nan
PLOTS = ["learning_curves", "individual_runs", "distributions", "violins", "sensitivity"]


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    return stored(
        tmp_path_factory.mktemp("results"),
        runs("qrc", [-300, -200, -190], stepsize=0.1, hidden=[8], diagnostics=True),
        runs("qrc", [-500, -400, -300], stepsize=0.4, hidden=[8], diagnostics=True),
        runs("qrc", [-900, -900, -900], stepsize=0.4, hidden=[4, 4], diagnostics=True),
        runs("dqn", [-900, -200, -100], stepsize=0.1),
        runs("dqn", [-100, -100, nan], stepsize=0.4),
    )


def lines_of(ax, algorithm):
    return [line for line in ax.lines if line.get_color() == bc.plots.colour(algorithm)]


@pytest.mark.parametrize("name", PLOTS)
def test_a_plot_takes_an_axis_keeps_colours_and_saves_a_pdf(results, tmp_path, name):
    ax = Figure().add_subplot()
    assert getattr(bc.plots, name)(results, ax=ax, save=tmp_path / "plot.pdf") is ax
    assert {to_hex(line.get_color()) for line in ax.lines} == {"#0072b2", "#d55e00"}
    content = (tmp_path / "plot.pdf").read_bytes()
    assert content.startswith(b"%PDF") and b"/Type3" not in content


def test_curves_show_the_best_settings_mean_or_tolerance_band(results):
    (line,) = lines_of(bc.plots.learning_curves(results), "qrc")
    assert line.get_ydata()[-1] == pytest.approx(-230, abs=0.5)
    ax = bc.plots.learning_curves(results.filter(label="qrc"), band="tolerance")
    corners = ax.collections[0].get_paths()[0].vertices
    edges = corners[corners[:, 0] == 1000, 1]
    assert (edges.min(), edges.max()) == pytest.approx((-300, -190), abs=0.5)


def test_a_lost_run_pulls_the_curve_down_and_is_counted(tmp_path):
    results = stored(tmp_path, runs("dqn", [-100, -200, -300, nan, nan]))
    ax = bc.plots.learning_curves(results)
    assert ax.lines[0].get_ydata()[-1] == pytest.approx(-300, abs=0.5)
    assert "median" in ax.get_ylabel() and "2 lost" in ax.get_legend().get_texts()[0].get_text()
    assert [text.get_text() for text in bc.plots.distributions(results).texts] == ["2 lost, of 5"]
    assert len(bc.plots.individual_runs(results).lines[0].get_xdata()) == 2


def test_diagnostics_are_drawn_for_those_that_record_them(results):
    ax = bc.plots.learning_curves(results, name="max_value", against="max_return")
    assert [line.get_ydata()[-1] for line in ax.lines] == pytest.approx([73, 100], abs=0.1)


def test_sensitivity_takes_other_settings_at_their_best(results):
    ax = bc.plots.sensitivity(results)
    assert lines_of(ax, "qrc")[0].get_ydata() == pytest.approx([-230, -400])
    curve, crosses = lines_of(ax, "dqn")
    assert np.isnan(curve.get_ydata()[1]) and list(crosses.get_xdata()) == [0.4]
    ax = bc.plots.sensitivity(results, setting="hidden")
    assert [tick.get_text() for tick in ax.get_xticklabels()] == ["[4, 4]", "[8]"]


def test_the_grid_has_an_axis_an_environment_and_a_row_a_stepsize(tmp_path):
    settings = [
        runs("qrc", [1, 2, size], stepsize=size, environment=environment)
        for environment in ("hill", "pole")
        for size in (0.5, 0.25)
    ]
    results = stored(tmp_path, *settings)
    axes = bc.plots.stepsize_grid(results, save=tmp_path / "grid.pdf")
    assert [(ax.get_title(), len(ax.collections)) for ax in axes] == [("hill", 2), ("pole", 2)]
    assert [tick.get_text() for tick in axes[0].get_yticklabels()] == ["0.25", "0.5"]
    with pytest.raises(bc.InputError, match="hill, pole"):
        bc.plots.violins(results)


@pytest.mark.parametrize("higher_is_better", [True, False])
@pytest.mark.parametrize("scores", [[5], [0] * 4, [500] * 4, [nan] * 4, [1e-9, 1, 1e30, 1e300]])
def test_odd_scores_give_finite_axes(tmp_path, scores, higher_is_better):
    results = stored(tmp_path, runs("td", scores, stepsize=1.0, higher_is_better=higher_is_better))
    for name in PLOTS:
        ax = getattr(bc.plots, name)(results, ax=Figure().add_subplot())
        ax.figure.draw_without_rendering()
        assert np.isfinite([ax.get_xlim(), ax.get_ylim()]).all()


def test_a_huge_error_does_not_flatten_the_others(tmp_path):
    settings = (
        runs("td", [1e30] * 3, higher_is_better=False),
        runs("tdrc", [0.1, 0.2, 0.3], higher_is_better=False),
    )
    ax = bc.plots.distributions(stored(tmp_path, *settings))
    assert ax.get_xlim()[1] < 1 and ax.texts[0].get_text() == "3 off the scale, of 3"


@pytest.mark.parametrize(
    ("name", "options", "cause"),
    [
        ("learning_curves", {"environment": "hil"}, "Did you mean 'hill'"),
        ("learning_curves", {"name": "max_valu"}, "Did you mean 'max_value'"),
        ("learning_curves", {"band": "tolerence"}, "Did you mean 'tolerance'"),
        ("sensitivity", {"setting": "step_size"}, "Did you mean 'stepsize'"),
        ("individual_runs", {"label": "QRC"}, "Did you mean 'qrc'"),
        ("violins", {"save": "plot.docx"}, "file type"),
    ],
)
def test_bad_input_names_its_cause(results, name, options, cause):
    with pytest.raises(bc.InputError, match=cause):
        getattr(bc.plots, name)(results, **options)
