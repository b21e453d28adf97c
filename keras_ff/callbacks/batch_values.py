"""Recovers each batch's own value of a metric from the running ones that Keras logs."""

from collections.abc import Iterator
from typing import Any

import keras
import numpy as np

from keras_ff import backend
from keras_ff.utils.tensors import to_numpy


class BatchValues:
    """A metric's state is a sum over batches, so its growth in a step is that batch's state."""

    def __init__(self, model: keras.Model, name: str) -> None:
        self._model, self._name = model, name
        self._metric: keras.metrics.Metric | None = None
        self._positions: list[int] | None = None
        self._pending: list[tuple[int, list[Any]]] = []
        self._previous: list[Any] | None = None

    def __len__(self) -> int:
        return len(self._pending)

    def watch(self, step: int) -> None:
        """Records the state after the coming call of the train function."""

        def record(logs: backend.Logs, state: Any) -> None:
            if self._positions is None:
                self._find(logs)
            if self._positions:
                values = backend.copy_metric_state(self._variables, self._positions, state)
            else:
                values = [logs[self._name]]
            self._pending.append((step, values))

        backend.after_next_step(self._model, record)

    def _find(self, logs: backend.Logs) -> None:
        if self._name not in logs:
            raise ValueError(
                f"`monitor` must be logged with every batch: one of {', '.join(map(repr, logs))}. "
                f"Received: monitor={self._name!r}"
            )
        # Compiled metrics come in one container.
        metrics = [m for top in self._model.metrics for m in getattr(top, "metrics", None) or [top]]
        self._metric = next((metric for metric in metrics if metric.name == self._name), None)
        # With no metric behind it, a logged value is a batch's own already.
        self._variables = self._metric.variables if self._metric else []
        everything = [id(variable) for variable in self._model.metrics_variables]
        self._positions = [everything.index(id(variable)) for variable in self._variables]

    def start_epoch(self) -> None:
        self._previous = None

    def take(self) -> Iterator[tuple[int, float]]:
        """The steps recorded since the last call, with their values."""
        pending, self._pending = self._pending, []
        for step, values in pending:
            state = [to_numpy(value).astype("float64") for value in values]
            if not self._positions:
                yield step, float(state[0])
                continue
            previous, self._previous = self._previous or [0.0] * len(state), state
            with np.errstate(invalid="ignore"):
                growth = [new - old for new, old in zip(state, previous, strict=True)]
            # A batch that the metric did not see has no value.
            if any(part.any() for part in growth):
                yield step, self._result(growth)

    def _result(self, state: list[np.ndarray]) -> float:
        assert self._metric is not None
        if type(self._metric).result is keras.metrics.Mean.result:
            return float(state[0] / state[1])
        with keras.StatelessScope(list(zip(self._variables, state, strict=True))):
            return float(to_numpy(self._metric.result()).mean())
