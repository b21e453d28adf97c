"""Lets a callback follow training without slowing it down or disturbing its output."""

import contextlib
import logging
from collections.abc import Callable, Iterator
from typing import Any

import keras
import numpy as np
from keras import ops

from keras_ff.backend.common import NAME, Logs, Tensor

if NAME == "tensorflow":
    import tensorflow as tf
elif NAME == "jax":
    import jax

    _jax_copy = jax.jit(lambda arrays: [array.copy() for array in arrays])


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
    return [_read(variable.value) for variable in variables]


def _read(variable: Any) -> Tensor:
    if isinstance(variable, tf.distribute.DistributedValues):
        return variable.read_value()
    # Several times as fast as `read_value`, which opens scopes that eager code does not need.
    return tf.raw_ops.ReadVariableOp(resource=variable.handle, dtype=variable.dtype)


def gatherer(variables: list[keras.Variable], positions: list[np.ndarray]) -> Callable[[], Tensor]:
    """A function that joins the present values at some flat positions of each variable.

    It is compiled, because as eager operations it would take a large part of a step.
    """
    take = tf.gather if NAME == "tensorflow" else lambda array, at: array[at]

    def gather(arrays: list[Tensor]) -> Tensor:
        pairs = zip(arrays, positions, strict=True)
        return ops.concatenate([take(ops.reshape(array, (-1,)), at) for array, at in pairs])

    compiled = jax.jit(gather) if NAME == "jax" else gather

    def read() -> Tensor:
        return compiled([variable.value for variable in variables])

    return (
        tf.function(read, autograph=False).get_concrete_function() if NAME == "tensorflow" else read
    )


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
