"""The usual callbacks, in one call."""

import os
from typing import Any

from keras_ff.callbacks.curves_plot import CurvesPlot
from keras_ff.callbacks.entropy_plot import EntropyPlot
from keras_ff.callbacks.ewa_plot import EWAPlot
from keras_ff.callbacks.files import Place
from keras_ff.callbacks.live_plot import LivePlot
from keras_ff.callbacks.momentum_plot import MomentumPlot


def watch(
    x: Any = None,
    y: Any = None,
    *,
    folder: Place | None = None,
    log_dir: Place | None = None,
    refresh: float | None = None,
) -> list[LivePlot]:
    """Returns the usual plots and logs for any Keras model. Pass them to `fit` as `callbacks`.

    They are a `CurvesPlot`, an `EWAPlot` and a `MomentumPlot`, followed by an `EntropyPlot` if `x`
    is given. A plot that does not suit the model or its optimizer stays idle.

    Args:
        x: Validation inputs, or a data set of `(x, y)`, from which `EntropyPlot` takes its probe.
        y: The labels of those inputs.
        folder: Where to keep `curves.png`, `loss.png`, `momentum.png` and `entropy.png` up to
            date. It may be a URL.
        log_dir: The folder for TensorBoard. By default it is `logs` inside `folder`.
        refresh: The least number of seconds between drawings, as for `LivePlot`.
    """

    def inside(name: str) -> str | None:
        return None if folder is None else os.path.join(folder, name)

    options: dict[str, Any] = {"log_dir": log_dir or inside("logs"), "refresh": refresh}
    plots = [
        CurvesPlot(path=inside("curves.png"), **options),
        EWAPlot(beta=0.98, path=inside("loss.png"), **options),
        MomentumPlot(path=inside("momentum.png"), **options),
    ]
    if x is not None:
        plots.append(EntropyPlot(x, y, path=inside("entropy.png"), **options))
    for plot in plots:
        plot.optional = True
    return plots
