"""A logged value by batch, with its exponentially weighted averages."""

from array import array
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import keras
import numpy as np

from keras_ff import ewa, measures, plots
from keras_ff.backend import Logs
from keras_ff.callbacks.batch_values import BatchValues
from keras_ff.callbacks.live_plot import LivePlot
from keras_ff.utils.arguments import check_beta

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_MOST_PENDING = 1000


class EWAPlot(LivePlot):
    """Plots each batch's own value of a logged quantity, with its averages. For any Keras model.

    Keras logs running means, so losses of 1, 3 and 8 arrive as 1, 2 and 4. This plots 1, 3 and 8.
    Under `steps_per_execution=k` a point is the mean of k batches, the legend says so, and β still
    counts by batch.

    Args:
        monitor: A name from the batch logs.
        beta: One β or several.
        **kwargs: `path`, `log_dir` and `refresh`, as for `LivePlot`.

    Attributes:
        history: Lists under `"step"` and `"value"`, and for each β under names such as
            `"raw_0.9"` and `"corrected_0.9"`.
    """

    def __init__(
        self, monitor: str = "loss", beta: float | Sequence[float] = 0.9, **kwargs: Any
    ) -> None:
        super().__init__(**kwargs)
        self.monitor = monitor
        self.betas = [check_beta(each) for each in np.ravel(beta).tolist()]
        # Buffers that NumPy reads without a Python loop, however long the run.
        self._steps, self._values = array("q"), array("d")
        self._steps_per_call = 1
        self._batches: BatchValues | None = None

    def set_model(self, model: keras.Model) -> None:
        super().set_model(model)
        self._batches = BatchValues(model, self.monitor)

    @property
    def history(self) -> dict[str, list[float]]:
        self._collect()
        columns = {"step": self._steps, "value": self._values, **self._averages()}
        return {name: column.tolist() for name, column in columns.items()}

    def on_epoch_begin(self, epoch: int, logs: Logs | None = None) -> None:
        super().on_epoch_begin(epoch, logs)
        assert self._batches is not None
        self._batches.start_epoch()

    def on_train_batch_begin(self, batch: int, logs: Logs | None = None) -> None:
        assert self._batches is not None
        if len(self._batches) >= _MOST_PENDING:
            self._collect()
        super().on_train_batch_begin(batch, logs)
        self._batches.watch(self.step)

    def on_epoch_end(self, epoch: int, logs: Logs | None = None) -> None:
        self._collect()
        super().on_epoch_end(epoch, logs)

    def _collect(self) -> None:
        known = len(self._steps)
        for step, value in self._batches.take() if self._batches is not None else ():
            self._steps.append(step)
            self._values.append(value)
        if self.events is not None and len(self._steps) > known:
            # Older values weigh less than rounding, so the cost does not grow with the run.
            start = max(0, known - ewa.terms_for(1 - 1e-12, max(self.betas)))
            columns = {"value": self._values[start:], **self._averages(start)}
            for row in range(known, len(self._steps)):
                scalars = {f"ewa_{self.monitor}/{k}": v[row - start] for k, v in columns.items()}
                self.events.scalars(self._steps[row], scalars)

    def _averages(self, start: int = 0) -> dict[str, Any]:
        values = self._values[start:]
        return {
            f"{kind}_{beta:g}": average
            for beta in self.betas
            for kind, average in measures.averages(values, beta**self._steps_per_call).items()
        }

    def has_data(self) -> bool:
        self._collect()
        return bool(self._steps)

    def draw(self, figure: "Figure") -> None:
        ax = figure.subplots(gridspec_kw={"left": 0.1, "right": 0.98, "top": 0.96, "bottom": 0.13})
        plots.ewa(
            np.array(self._values),
            self.betas,
            np.array(self._steps),
            self.monitor,
            self._steps_per_call,
            ax=ax,
        )
