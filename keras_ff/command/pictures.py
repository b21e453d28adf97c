"""The command's pictures and TensorBoard logs. None of them shows the test data."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import keras
from matplotlib.figure import Figure

import keras_ff as ff
from keras_ff.callbacks.names import layer_losses
from keras_ff.command.run_folder import History
from keras_ff.datasets.dataset import Split


def watchers(out: Path, validation: Split) -> list[keras.callbacks.Callback]:
    """The callbacks that draw and log during training."""
    return ff.callbacks.watch(*validation, folder=out)


def draw_results(
    out: Path, model: keras.Model, history: History, validation: Split, class_names: list[str]
) -> None:
    """The pictures of the trained model."""

    def save(name: str, size: tuple[float, float], draw: Callable[..., Any], *given: Any) -> None:
        figure = Figure(size, layout="constrained")
        draw(*given, ax=figure.subplots())
        figure.savefig(out / f"{name}.png")

    # The live curves know only the epochs since the last restart.
    series = _series(model, history)
    panels = len(ff.plots.histories.curve_groups(series))
    figure = Figure((4 * panels, 3.4), layout="constrained")
    ff.plots.curves(series, figure.subplots(1, panels))
    figure.savefig(out / "curves.png")

    x, y = validation
    answers = model.predict(x, verbose=0)
    save("confusion", (6.4, 6), _on_validation(ff.plots.confusion_matrix), y, answers, class_names)
    save("mistakes", (9, 4.6), _on_validation(ff.plots.mistakes), x, y, answers, class_names)
    save("first_layer", (8, 4.8), ff.plots.first_layer, model)
    if hasattr(model, "predict_goodness"):
        goodness = model.predict_goodness(x)
        save("layer_subsets", (8, 4), _on_validation(ff.plots.layer_subsets), goodness, y)


def _on_validation(draw: Callable[..., Any]) -> Callable[..., Any]:
    """A drawing that says which data it shows."""
    return lambda *given, ax: draw(*given, ax=ax).figure.suptitle("On the validation data")


def _series(model: keras.Model, history: History) -> dict[str, list[float]]:
    """The logs of all epochs, in the form of `CurvesPlot.history`."""
    keys = {f"loss_by_layer/{layer}": key for key, layer in layer_losses(model).items()}
    for name in ("loss", "accuracy"):
        keys |= {f"{name}/training": name, f"{name}/validation": f"val_{name}"}
    series = {name: [logs[key] for logs in history] for name, key in keys.items()}
    return {"epoch": list(range(1, len(history) + 1)), **series}
