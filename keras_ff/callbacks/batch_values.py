"""Recovers each batch's own value of a metric from the running ones that Keras logs."""

from typing import Any

import keras
import numpy as np

from keras_ff.backend import Logs
from keras_ff.backend.watching import copy_metric_state
from keras_ff.utils.tensors import to_numpy


class BatchValues:
    """One epoch's values of a metric.

    A metric's state is a sum over batches, so its growth in a step is that batch's state.
    """

    def __init__(self, model: keras.Model, name: str) -> None:
        self._model, self._name = model, name
        self._positions: list[int] | None = None
        self._pending: list[tuple[int, list[Any]]] = []
        self._previous: list[Any] | None = None

    def record(self, step: int, logs: Logs, metrics: Any) -> None:
        """Keeps the state that a step has left."""
        if self._positions is None:
            self._find_metric()
        if self._positions:
            values = copy_metric_state(self._variables, self._positions, metrics)
        else:
            # With no metric behind it, a logged value is a batch's own already.
            values = [logs[self._name]]
        self._pending.append((step, values))

    def take(self) -> list[tuple[int, float]]:
        """The steps recorded since the last call, with their values."""
        pending, self._pending, found = self._pending, [], []
        for step, values in pending:
            # `to_numpy` is slow to find that a number is on the host already.
            state = [np.float64(v if isinstance(v, np.generic) else to_numpy(v)) for v in values]
            if not self._positions:
                found.append((step, float(state[0].mean())))
                continue
            previous, self._previous = self._previous or [0.0] * len(state), state
            with np.errstate(invalid="ignore"):
                growth = [new - old for new, old in zip(state, previous, strict=True)]
            # A batch that the metric did not see has no value.
            if any(part.any() for part in growth):
                found.append((step, self._result(growth)))
        return found

    def _find_metric(self) -> None:
        # Compiled metrics come in one container, and exist only after the first step.
        metrics = [m for top in self._model.metrics for m in getattr(top, "metrics", None) or [top]]
        self._metric: Any = next((m for m in metrics if m.name == self._name), None)
        self._variables = self._metric.variables if self._metric else []
        everything = [id(variable) for variable in self._model.metrics_variables]
        self._positions = [everything.index(id(variable)) for variable in self._variables]

    def _result(self, state: list[Any]) -> float:
        if type(self._metric).result is keras.metrics.Mean.result:
            return float(state[0] / state[1])
        with keras.StatelessScope(list(zip(self._variables, state, strict=True))):
            return float(to_numpy(self._metric.result()).mean())
