"""Lets a callback follow training without slowing it down or disturbing its output."""

import contextlib
import logging
from collections.abc import Callable, Iterator
from typing import Any

import keras
import numpy as np
from keras import ops

from keras_ff.backend.common import NAME, Logs, Tensor


def _gather(arrays: list[Tensor], positions: list[Tensor]) -> Tensor:
    parts = zip(arrays, positions, strict=True)
    return ops.concatenate([ops.take(ops.reshape(array, (-1,)), at) for array, at in parts])


if NAME == "jax":
    import jax

    _jax_copy = jax.jit(lambda arrays: [array.copy() for array in arrays])
    _gather = jax.jit(_gather)


def after_next_step(model: keras.Model, listener: Callable[[Logs, Any], None]) -> None:
    """Calls `listener(logs, state)` when the model's train function next returns.

    `on_train_batch_end` would wait for the device on every step, and on JAX it could read a
    metric only by moving the whole state back into the model.
    """
    function = model.train_function

    def once(*arguments: Any) -> Any:
        object.__setattr__(model, "train_function", function)
        result = function(*arguments)
        listener(*(result if NAME == "jax" else (result, None)))
        return result

    # Keras's own `__setattr__` is too slow to call on every step.
    object.__setattr__(model, "train_function", once)


def copy_metric_state(
    variables: list[keras.Variable], positions: list[int], state: Any
) -> list[Tensor]:
    """Copies the variables at `positions` in `metrics_variables`, without leaving the device."""
    if NAME == "jax":
        return _jax_copy([state[-1][position] for position in positions])
    if NAME == "torch":
        return [variable.value.detach().clone() for variable in variables]
    return [variable.value.read_value() for variable in variables]


def gather(variables: list[keras.Variable], positions: list[Tensor]) -> np.ndarray:
    """The values at some flat positions of each variable, joined into one array."""
    return ops.convert_to_numpy(_gather([variable.value for variable in variables], positions))


@contextlib.contextmanager
def expected_tracing() -> Iterator[None]:
    """Drops TensorFlow's warning of retracing.

    It counts the traces of all Keras models together, so the first prediction of a fifth model
    looks like a fault.
    """

    def is_news(record: logging.LogRecord) -> bool:
        return "triggered tf.function retracing" not in str(record.msg)

    logger = logging.getLogger("tensorflow")
    logger.addFilter(is_news)
    try:
        yield
    finally:
        logger.removeFilter(is_news)
