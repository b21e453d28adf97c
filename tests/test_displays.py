"""The figures: what they show, and how they reach files and notebooks."""

import gc
import io
import subprocess
import sys
from pathlib import Path

import keras
import numpy as np
import pytest
from helpers import blobs, classifier, dense
from matplotlib.figure import Figure
from watching import fit_losses, fixed_model, logged

import keras_ff as ff
from keras_ff.callbacks import CurvesPlot, EWAPlot, MomentumPlot

TRICKY = r"_cost in $\oops$"


@pytest.fixture
def ax():
    """Axes that must render when the test ends."""
    figure = Figure()
    yield figure.subplots()
    figure.savefig(io.BytesIO())


def texts(artists):
    return [artist.get_text() for artist in artists]


def test_pictures_are_written_and_no_figure_is_kept(tmp_path):
    def figures():
        gc.collect()
        return sum(type(item) is Figure for item in gc.get_objects())

    before = figures()
    plots = [
        EWAPlot(path=tmp_path / "new folder" / "é.png", refresh=0),
        MomentumPlot(path=str(tmp_path / "b.SVG")),
        CurvesPlot(path=tmp_path / "c.pdf"),
    ]
    fit_losses(fixed_model("adam"), [1, 3], *plots, epochs=2)
    starts = [plot.path.read_bytes()[:4] for plot in plots]
    assert starts == [b"\x89PNG", b"<?xm", b"%PDF"]
    assert figures() == before
    with pytest.raises(ValueError, match=r"'\.png'"):
        EWAPlot(path="plot.txt")
    with pytest.raises(ValueError, match="nothing yet"):
        MomentumPlot().figure()


def test_an_interrupted_program_leaves_its_last_state(tmp_path):
    program = f"""
from watching import *
from keras_ff.callbacks import EWAPlot
plot = EWAPlot(path={str(tmp_path / "loss.png")!r}, log_dir={str(tmp_path)!r}, refresh=1e9)
fit_losses(fixed_model(run_eagerly=True), [1, 3, 8], plot, at_step(2, interrupt))
"""
    run = subprocess.run(
        [sys.executable, "-c", program], cwd=Path(__file__).parent, capture_output=True, text=True
    )
    assert "KeyboardInterrupt" in run.stderr
    assert logged(tmp_path) == [(1, 1), (2, 3)]
    assert (tmp_path / "loss.png").exists()


def test_a_long_series_keeps_its_spike_in_few_points():
    values = np.zeros(1_000_000)
    values[123_457] = 50
    ax = ff.plots.ewa(values, ax=Figure().subplots())
    band = ax.collections[0].get_paths()[0].vertices
    assert band[:, 1].max() == 50
    assert len(band) + sum(len(line.get_xdata()) for line in ax.lines) < 5000


def test_names_stay_text(ax):
    assert ff.plots.ewa([1, 3, np.nan, 8], name=TRICKY, ax=ax, each=TRICKY) is ax
    others = ax.figure.subplots(6)
    ff.plots.subset_errors({TRICKY: {"1": 5.0}, "b": {"2": 3.0}}, others[0])
    assert len(others[0].get_legend().get_texts()) == 2
    names = ["$\\o$", TRICKY]
    ff.plots.confusion_matrix([0, 1], [1, 1], names, others[1])
    ff.plots.mistakes(np.ones((2, 3, 3)), [0, 1], [1, 0], names, ax=others[2])
    ff.plots.mistakes(names, [0, 1], [1, 0], names, ax=others[3])
    ff.plots.curves({"epoch": [1], f"a/{TRICKY}/training": [2.0]}, others[4])
    history = {"epoch": [1], "entropy_positive": [[1]], "entropy_negative": [[2]]}
    ff.plots.entropy_comparison({TRICKY: history}, others[5])


def test_layer_subsets_draws_each_subsets_error(ax):
    ff.plots.layer_subsets([[[2, 1], [0, 3]], [[2, 1], [3, 0]]], [0, 0], ax)
    assert texts(ax.get_xticklabels()) == ["1", "2", "1+2"]
    assert [bar.get_height() for bar in ax.patches] == [0, 50, 50]
    assert "plain sum" in ax.get_title()


@pytest.mark.parametrize(
    ("loss", "options", "voters"),
    [
        ("threshold", {}, "1–5"),
        ("entropy", {"voters": [0, 2]}, "1+3"),
        ("auto", {"collaboration": ff.Collaboration("all", True), "voters": [1, 2, 3]}, "2–4"),
        ("auto", {"minimize_goodness": True}, "1–5"),
    ],
)
def test_the_voters_bar_is_the_error_of_predict(loss, options, voters, ax):
    def layers():
        return [*dense(8, 8), *dense(32, 8, 8, goodness="sum_of_squares")]

    model, (x, _) = classifier(layers, 12, compiling={"loss": loss}, **options), blobs(200)
    # On the model's own answers, any other vote makes mistakes.
    y, goodness = model.predict(x, verbose=0).argmax(axis=1), model.predict_goodness(x)
    ff.plots.layer_subsets(goodness, y, ax, model=model)
    bars = dict(zip(texts(ax.get_xticklabels()), ax.patches, strict=True))
    assert bars[voters].get_height() == 0
    assert (goodness[:, model.voters].sum(axis=1).argmax(axis=1) != y).any()


@pytest.mark.parametrize(("minimize", "wins"), [(False, 0.75), (True, 0.25)])
def test_histograms_part_at_zero_whatever_each_samples_level(minimize, wins, ax):
    goodness = np.array([[3, 1, 2], [30, 28, 29], [301, 300, 300], [5, 7, 6]])[:, None]
    ff.plots.goodness_histogram(goodness, [0] * 4, 0, ax, minimize)
    (positives, edges, _), (negatives, *_) = (patch.get_data() for patch in ax.patches)
    assert positives[edges[:-1] >= 0].sum() == wins
    assert positives.sum() == negatives.sum() == 1
    assert ax.get_title() == f"Layer 1: positives win {wins:.0%}"


def test_two_runs_share_one_scale_of_entropy():
    low = {"epoch": [1, 2], "entropy_positive": [[9, 1], [9, 2]], "entropy_negative": [[9, 3]] * 2}
    high = {**low, "entropy_positive": [[0, 4], [0, 8]]}
    left, right = ff.plots.entropy_comparison({"a": low, "b": high}, Figure().subplots(1, 2))
    drawn = [line.get_ydata().tolist() for line in left.lines + right.lines]
    assert drawn == [[1, 2], [3, 3], [4, 8], [3, 3]]
    assert left.get_ylim() == right.get_ylim() > (0, 8)


PROBABILITIES = np.array([[0.9, 0.1], [0.4, 0.6], [0.2, 0.8], [0.3, 0.7], [0.7, 0.3]])
TRUTH = np.array([0, 0, 0, 1, 1])


@pytest.mark.parametrize(
    "predictions",
    [
        PROBABILITIES,
        np.log(PROBABILITIES),
        PROBABILITIES[:, 1:],
        np.log(PROBABILITIES[:, 1] / PROBABILITIES[:, 0]),
    ],
)
def test_the_worst_mistakes_come_first(predictions, ax):
    ff.plots.mistakes(np.zeros((5, 3)), TRUTH, predictions, ["cat", "dog"], 2, ax)
    assert texts(ax.get_yticklabels()) == ["row 2: cat, taken for dog", "row 4: dog, taken for cat"]
    assert [bar.get_width() for bar in ax.patches] == pytest.approx([0.8, 0.7])


def test_mistaken_images_are_shown(ax):
    images = np.arange(5).reshape(5, 1, 1, 1) * np.ones((4, 4, 3))
    ff.plots.mistakes({"image": images}, TRUTH, PROBABILITIES, ax=ax)
    assert [3 * image.get_array().mean() + 1 for image in ax.images] == pytest.approx([2, 4, 1])
    assert ax.texts[0].get_text() == "true: 0\n80% for 1"
    ax.clear()
    assert ff.plots.mistakes(images, TRUTH, TRUTH, ax=ax).get_title() == "No mistakes"


@pytest.mark.parametrize("predictions", [PROBABILITIES, [0, 1, 1, 1, 0]])
def test_the_confusion_matrix_has_a_row_per_true_class(predictions, ax):
    ff.plots.confusion_matrix(np.eye(2)[TRUTH], predictions, ax=ax)
    assert texts(ax.texts) == ["1", "2", "1", "1"]
    np.testing.assert_allclose(ax.images[0].get_array(), [[1 / 3, 2 / 3], [0.5, 0.5]])
    assert "40.0% of 5" in ax.get_title()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((TRUTH, PROBABILITIES[1:]), "for each label"),
        ((TRUTH, PROBABILITIES * np.nan), "finite"),
        ((TRUTH + 1, PROBABILITIES), "from 0 to 1"),
        ((TRUTH, PROBABILITIES, ["cat"]), "each of the 2 classes"),
    ],
)
def test_predictions_that_do_not_fit_their_labels(arguments, message):
    with pytest.raises(ValueError, match=message):
        ff.plots.confusion_matrix(*arguments)


@pytest.mark.parametrize(
    ("make", "given", "tile"),
    [
        (lambda: [keras.Input((2, 3)), ff.layers.FFDense(4)], None, (2, 3)),
        (lambda: [keras.Input((6,)), ff.layers.FFDense(4)], (3, 2), (3, 2)),
        (lambda: [keras.Input((9, 9, 3)), ff.layers.FFConv2D(4, 2)], None, (2, 2, 3)),
        (
            lambda: [keras.Input((2, 3)), keras.layers.Flatten(), keras.layers.Dense(4)],
            None,
            (2, 3),
        ),
        (lambda: [keras.Input((6,)), keras.layers.Dense(4)], None, (1, 6)),
    ],
)
def test_the_first_layers_strongest_unit_is_drawn(make, given, tile, ax):
    layers = make()
    is_ff = isinstance(layers[-1], ff.layers.FFLayer)
    model = ff.FFClassifier(layers, 2) if is_ff else keras.Sequential(layers)
    kernel, pattern = np.zeros(layers[-1].kernel.shape), np.linspace(-1, 1, np.prod(tile))
    kernel[..., 2].flat = 7 * pattern
    layers[-1].kernel.assign(kernel)
    ff.plots.first_layer(model, given, count=1, ax=ax)
    np.testing.assert_allclose(ax.images[0].get_array(), 0.5 + pattern.reshape(tile) / 2, atol=1e-6)
