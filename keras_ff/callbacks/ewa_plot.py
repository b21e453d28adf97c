"""A logged value, with its exponentially weighted averages."""

import time
import warnings
from array import array
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from keras_ff import ewa, measures, plots
from keras_ff.backend import Logs
from keras_ff.callbacks import names
from keras_ff.callbacks.batch_values import BatchValues
from keras_ff.callbacks.live_plot import LivePlot
from keras_ff.plots import style

if TYPE_CHECKING:
    from matplotlib.figure import Figure

# Reading the values waits for the device, so they are read together.
_SECONDS_BETWEEN_READINGS = 2


class EWAPlot(LivePlot):
    """Plots each batch's own value of a logged quantity, and its exponentially weighted averages.

    It suits any Keras model. Keras logs running means, so losses of 1, 3 and 8 arrive as 1, 2
    and 4. This callback plots 1, 3 and 8. Under `steps_per_execution=k` a point may be the mean of
    k batches. The legend then says so, and β still counts by batch.

    Args:
        monitor: A name from the logs. A validation value such as `"val_accuracy"` has one point
            per validation.
        beta: The share of the average that each step keeps, or a list of several such shares.
        **kwargs: `path`, `log_dir` and `refresh`, as for `LivePlot`.

    Attributes:
        history: Lists under `"step"` and `"value"`, and for each β under names such as
            `"raw_0.9"` and `"corrected_0.9"`.
    """

    def __init__(
        self, monitor: str = "loss", beta: float | Sequence[float] = 0.9, **kwargs: Any
    ) -> None:
        super().__init__(**kwargs)
        self.monitor = self._name = monitor
        self.betas = plots.averages.check_betas(beta)
        self._steps_per_value = 1
        self._by_epoch = False
        self.reset()

    @property
    def _title(self) -> str:
        return f"EWAPlot of {self._name}"

    @property
    def history(self) -> dict[str, list[float]]:
        self._collect()
        columns = {"step": self._steps, "value": self._values, **self._averages()}
        return {name: column.tolist() for name, column in columns.items()}

    def reset(self) -> None:
        # Buffers that NumPy reads without a Python loop, however long the run.
        self._steps, self._values = array("q"), array("d")
        self._batches: BatchValues | None = None

    def on_train_begin(self, logs: Logs | None = None) -> None:
        key = self.monitor.removeprefix("val_")
        if layer := names.layer_losses(self.model).get(key):
            self._name = self.monitor.replace(key, f"loss of {layer}")
        super().on_train_begin(logs)

    def on_epoch_begin(self, epoch: int, logs: Logs | None = None) -> None:
        super().on_epoch_begin(epoch, logs)
        self._batches = BatchValues(self.model, self.monitor)
        self._next_reading = time.monotonic() + _SECONDS_BETWEEN_READINGS

    def _after_step(self, logs: Logs, metrics: Any) -> None:
        super()._after_step(logs, metrics)
        if self._batches is None:
            return
        self._by_epoch = self.monitor not in logs
        self._steps_per_value = 1 if self._by_epoch else self._steps_per_call
        if not self._by_epoch:
            self._batches.record(self.step, logs, metrics)
        elif self.monitor.removeprefix("val_") not in logs:
            raise ValueError(
                f"`monitor` must be one of {', '.join(map(repr, logs))}, or one of those after "
                f"'val_'. Received: monitor={self.monitor!r}"
            )
        if time.monotonic() >= self._next_reading:
            self._collect()
            self._next_reading = time.monotonic() + _SECONDS_BETWEEN_READINGS

    def measure(self, logs: Logs) -> None:
        if self._by_epoch and self.monitor in logs:
            self._append([(self.step, float(logs[self.monitor]))])
        self._collect()

    def _measure_last(self) -> None:
        self._collect()
        self._batches = None

    def on_train_end(self, logs: Logs | None = None) -> None:
        super().on_train_end(logs)
        if self._by_epoch and not self._steps:
            warnings.warn(
                f"{self.monitor!r} was never logged. Give `fit` some validation data.", stacklevel=1
            )

    def _collect(self) -> None:
        if self._batches is not None:
            self._append(self._batches.take())

    def _append(self, points: list[tuple[int, float]]) -> None:
        known = len(self._steps)
        self._steps.extend(step for step, _ in points)
        self._values.extend(value for _, value in points)
        if self.events is not None and points:
            # Older values weigh less than rounding, so the cost does not grow with the run.
            start = max(0, known - ewa.terms_for(1 - 1e-12, max(self.betas)))
            columns = {"value": self._values[start:], **self._averages(start)}
            for row, (step, _) in enumerate(points, known - start):
                scalars = {f"ewa_{self._name}/{kind}": v[row] for kind, v in columns.items()}
                self.events.scalars(step, scalars)

    def _averages(self, start: int = 0) -> dict[str, Any]:
        values = self._values[start:]
        return {
            f"{kind}_{beta:g}": average
            for beta in self.betas
            for kind, average in measures.averages(values, beta**self._steps_per_value).items()
        }

    def has_data(self) -> bool:
        self._collect()
        return bool(self._steps)

    def draw(self, figure: "Figure") -> None:
        plots.ewa(
            np.array(self._values),
            self.betas,
            np.array(self._steps),
            self._name,
            self._steps_per_value,
            style.grid(figure, [1])[0],
            each="validation" if self._by_epoch else "step",
        )
