"""The command's pictures and TensorBoard logs."""

from pathlib import Path

import keras
from matplotlib.figure import Figure

import keras_ff as ff
from keras_ff.command.run_folder import History
from keras_ff.datasets.dataset import Split


def watchers(out: Path, validation: Split, backprop: bool) -> list[keras.callbacks.Callback]:
    """The callbacks that draw and log during training."""
    logs = out / "logs"
    callbacks = [
        keras.callbacks.TensorBoard(str(logs), write_graph=False),
        ff.callbacks.EWAPlot(path=out / "loss.png", log_dir=logs),
        ff.callbacks.MomentumPlot(path=out / "momentum.png", log_dir=logs),
    ]
    if backprop:
        return callbacks
    probe = ff.callbacks.EntropyPlot(*validation, path=out / "entropy.png", log_dir=logs)
    return [*callbacks, probe]


def draw_results(
    out: Path, model: keras.Model, history: History, validation: Split, backprop: bool
) -> None:
    """The pictures of the trained model."""
    figure = Figure((9, 4), layout="constrained")
    for ax, name in zip(figure.subplots(1, 2), ("loss", "accuracy"), strict=True):
        for label, key in {"training": name, "validation": f"val_{name}"}.items():
            ax.plot(range(1, len(history) + 1), [logs[key] for logs in history], ".-", label=label)
        ax.set(title=f"{name.capitalize()} by epoch", xlabel="epoch", ylabel=name)
        ax.legend()
    figure.savefig(out / "curves.png")
    if not backprop:
        x, y = validation
        figure = Figure((6.4, 4), layout="constrained")
        ax = ff.plots.layer_subsets(model.predict_goodness(x), y, figure.subplots())
        ax.set_title("Validation error when only some layers vote")
        figure.savefig(out / "layer_subsets.png")
