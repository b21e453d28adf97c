"""Lets a callback follow training without slowing it down or disturbing its output."""

import contextlib
import logging
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import keras
import numpy as np
from keras import ops

from keras_ff.backend.common import NAME, Logs, Tensor

if NAME == "tensorflow":
    import tensorflow as tf
elif NAME == "jax":
    import jax

    _jax_copy = jax.jit(lambda arrays: [array.copy() for array in arrays])


class Listener(NamedTuple):
    """What follows a model's steps."""

    #: Is called before some steps, and says how many may run until it is called again.
    before: Callable[[], float]
    #: Gets the logs, and the values of `metrics_variables` if the variables do not hold them.
    after: Callable[[Logs, Any], None]


def steps_per_report(model: keras.Model) -> int:
    """The number of steps that lie behind each call of a listener's `after`."""
    return 1 if _reports_each_step(model) else model.steps_per_execution


def _reports_each_step(model: keras.Model) -> bool:
    # These are the dense models on a TensorFlow CPU, which idle between calls.
    return getattr(getattr(model, "plan", None), "xla_for_training_only", False)


def follow_next_call(model: keras.Model, listener: Listener) -> None:
    """Reports the steps of the next call of the model's train function.

    `on_train_batch_end` would wait for the device on every step, and on JAX it could read a
    metric only by moving the whole state back into the model.
    """
    if not isinstance(model.train_function, _FollowedCall):
        # Keras's own `__setattr__` is too slow to call on every step.
        object.__setattr__(model, "train_function", _FollowedCall(model))
    model.train_function.patience[listener] = listener.before()


class _FollowedCall:
    """Stands in for a model's train function, once."""

    def __init__(self, model: keras.Model) -> None:
        self._model, self._function = model, model.train_function
        #: The steps that each listener lets run.
        self.patience: dict[Listener, float] = {}

    def __call__(self, *arguments: Any) -> Any:
        object.__setattr__(self._model, "train_function", self._function)
        if _reports_each_step(self._model) and isinstance(arguments[0], tf.data.Iterator):
            return self._in_stretches(arguments[0])
        result = self._function(*arguments)
        self._report(*((result[0], result[1][-1]) if NAME == "jax" else (result, None)))
        return result

    def _report(self, logs: Logs, metrics: Any) -> None:
        for listener in self.patience:
            listener.after(logs, metrics)

    def _in_stretches(self, iterator: Any) -> Logs:
        """Runs the steps of a call, and stops between them only where a listener needs that."""
        function, left, logs = self._function, self._model.steps_per_execution, None
        if not hasattr(function, "recording"):
            function.recording = _recording(function, self._model.metrics_variables)
        while True:
            asked = int(min(left, *self.patience.values()))
            done, newest, metrics = function.recording(iterator, np.array(asked, "int32"))
            metrics = [each.numpy() for each in metrics]
            for step in range(done := int(done)):
                self._report(logs := newest, [each[step] for each in metrics])
            if logs is None:
                raise StopIteration
            if done < asked or not (left := left - done):
                return logs
            self.patience = {listener: listener.before() for listener in self.patience}


def _recording(function: Callable[[Any], Logs], variables: list[keras.Variable]) -> Any:
    """As Keras's loop of several steps, but it keeps the variables' values after each."""

    def run(iterator: Any, count: Tensor) -> Any:
        train = tf.function(lambda batch: function([batch]), autograph=False)
        train = train.get_concrete_function(iterator.element_spec)

        def step(_: Tensor, done: Tensor, logs: Logs, kept: list[Any]) -> Any:
            def advance() -> Any:
                logs, pairs = train(batch.get_value()), zip(kept, variables, strict=True)
                return done + 1 < count, done + 1, logs, [a.write(done, v.value) for a, v in pairs]

            batch = iterator.get_next_as_optional()
            return tf.cond(batch.has_value(), advance, lambda: (False, done, logs, kept))

        logs = {name: tf.zeros(t.shape, t.dtype) for name, t in train.structured_outputs.items()}
        kept = [tf.TensorArray(v.dtype, count, element_shape=v.shape) for v in variables]
        _, done, logs, kept = tf.while_loop(lambda more, *_: more, step, (True, 0, logs, kept))
        return done, logs, [each.stack() for each in kept]

    return tf.function(run, autograph=False)


def copy_metric_state(
    variables: list[keras.Variable], positions: list[int], metrics: Any
) -> list[Tensor]:
    """Copies the variables at `positions` in `metrics_variables`, without leaving the device."""
    if metrics is not None:
        values = [metrics[position] for position in positions]
        return _jax_copy(values) if NAME == "jax" else values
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
