"""The loss, the metrics, each layer's loss and the learning rate, by epoch."""

import math
from typing import TYPE_CHECKING, Any

from keras_ff import backend, plots
from keras_ff.backend import Logs
from keras_ff.callbacks import names
from keras_ff.callbacks.live_plot import LivePlot, append_row
from keras_ff.optimizers import DecayingAdam
from keras_ff.plots import style
from keras_ff.utils.tensors import to_numpy

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_MOST_COLUMNS = 4


class CurvesPlot(LivePlot):
    """Plots what `fit` logs after each epoch, for training and for validation.

    It suits any Keras model. It also records the learning rate that the optimizer really uses,
    after any schedule or decay.

    Args:
        **kwargs: `path`, `log_dir` and `refresh`, as for `LivePlot`.

    Attributes:
        history: Lists with one entry per epoch, under `"epoch"`, `"step"` and names such as
            `"accuracy/validation"`, `"loss_by_layer/layer 1"` and `"learning_rate/effective"`.
            An epoch that did not log a value has NaN.
    """

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.reset()

    def reset(self) -> None:
        self.history: dict[str, list[float]] = {"epoch": [], "step": []}

    def measure(self, logs: Logs) -> None:
        found = names.tagged(self.model, logs) | _learning_rates(self.model.optimizer)
        row = {"epoch": self.epoch, "step": self.step, **found}
        append_row(self.history, row, len(self.history["step"]))
        if self.events is not None:
            self.events.scalars(self.step, found)

    def has_data(self) -> bool:
        return bool(self.history["step"])

    def draw(self, figure: "Figure") -> None:
        count = len(plots.histories.curve_groups(self.history))
        rows = math.ceil(count / _MOST_COLUMNS)
        columns = math.ceil(count / rows)
        figure.set_size_inches(min(4 * columns, 13), 3.3 * rows)
        axes = style.grid(figure, [min(columns, count - row * columns) for row in range(rows)])
        plots.curves(self.history, axes)


def _learning_rates(optimizer: Any) -> dict[str, float]:
    """The rate of each optimizer that does the work behind loss scaling or a `MultiOptimizer`."""
    parts: Any = backend.optimizers.parts
    rates = [
        part.decayed(part.learning_rate) if isinstance(part, DecayingAdam) else part.learning_rate
        for part in parts(optimizer)
        if part is not None and len(parts(part)) == 1
    ]
    labels = [f"optimizer {n + 1}" for n in range(len(rates))] if rates[1:] else ["effective"]
    pairs = zip(labels, rates, strict=False)
    return {f"learning_rate/{label}": float(to_numpy(rate)) for label, rate in pairs}
