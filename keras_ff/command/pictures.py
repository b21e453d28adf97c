"""The command's pictures and TensorBoard logs. None of them shows the test data."""

import contextlib
from collections.abc import Iterator
from pathlib import Path

import keras
from matplotlib.figure import Figure

import keras_ff as ff
from keras_ff.callbacks.names import tagged
from keras_ff.command.run_folder import History
from keras_ff.datasets.dataset import Split


def watchers(out: Path, validation: Split) -> list[keras.callbacks.Callback]:
    """The callbacks that draw and log during training."""
    return ff.callbacks.watch(*validation, folder=out)


def draw_results(
    out: Path, model: keras.Model, history: History, validation: Split, class_names: list[str]
) -> None:
    """The pictures of the trained model."""

    @contextlib.contextmanager
    def picture(name: str, size: tuple[float, float], title: str = "") -> Iterator[Figure]:
        yield (figure := Figure(size, layout="constrained"))
        if title:
            figure.suptitle(title)
        figure.savefig(out / f"{name}.png")

    # The live curves know only the epochs since the last restart.
    rows = [{"epoch": epoch, **tagged(model, logs)} for epoch, logs in enumerate(history, 1)]
    series = {tag: [row[tag] for row in rows] for tag in rows[0]}
    panels = len(ff.plots.histories.curve_groups(series))
    with picture("curves", (4 * panels, 3.4)) as figure:
        ff.plots.curves(series, figure.subplots(1, panels))
    with picture("first_layer", (8, 4.8)) as figure:
        ff.plots.first_layer(model, ax=figure.subplots())

    (x, y), title = validation, "On the validation data"
    answers = model.predict(x, verbose=0)
    with picture("confusion", (6.4, 6), title) as figure:
        ff.plots.confusion_matrix(y, answers, class_names, figure.subplots())
    with picture("mistakes", (9, 4.6), title) as figure:
        ff.plots.mistakes(x, y, answers, class_names, ax=figure.subplots())
    if hasattr(model, "predict_goodness"):
        with picture("layer_subsets", (8, 4), title) as figure:
            ff.plots.layer_subsets(model.predict_goodness(x), y, figure.subplots(), model=model)
