"""Runs functions over a model's variables, which JAX wants passed in and handed back."""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import keras

from keras_ff.backend.common import NAME, Logs, Tensor
from keras_ff.backend.gradients import after

if NAME == "tensorflow":
    import tensorflow as tf
elif NAME == "jax":
    import jax
elif NAME == "torch":
    import torch


class Scope(keras.StatelessScope):
    """Holds back assignments, and collects the losses that layers add.

    Unlike Keras's own scope, it reads other variables from the scope around it. That spares each
    block a mapping of the whole model.
    """

    def __init__(self, values: Sequence[tuple[keras.Variable, Tensor]] = ()) -> None:
        super().__init__(values, collect_losses=True)
        self.assigned: dict[int, keras.Variable] = {}
        #: Seeds are held back until these have been computed. On JAX, XLA would otherwise begin by
        #: drawing the random numbers of all blocks.
        self.awaited: Sequence[Tensor] = ()

    def get_current_value(self, variable: keras.Variable) -> Tensor:
        value = super().get_current_value(variable)
        if value is None and self.original_scope is not None:
            value = self.original_scope.get_current_value(variable)
        return after(self.awaited, value) if NAME == "jax" and variable.dtype == "uint32" else value

    def add_update(self, update: tuple[keras.Variable, Tensor]) -> None:
        super().add_update(update)
        self.assigned[id(update[0])] = update[0]

    @contextlib.contextmanager
    def suspended(self) -> Iterator[None]:
        """Lets assignments through, as TensorFlow's optimizers need."""
        self.__exit__()
        try:
            yield
        finally:
            self.__enter__()

    def updates(self) -> tuple[list[keras.Variable], list[Tensor]]:
        """The variables that were assigned, and their new values."""
        return list(self.assigned.values()), [self.state_mapping[key] for key in self.assigned]


def assign(variables: Sequence[keras.Variable], values: Sequence[Tensor]) -> None:
    for variable, value in zip(variables, values, strict=True):
        variable.assign(value)


def _without_gradients() -> contextlib.AbstractContextManager[Any]:
    return torch.no_grad() if NAME == "torch" else contextlib.nullcontext()


def run_step(
    step: Callable[[Any], Logs], arguments: tuple[Any, ...], *state: list[keras.Variable]
) -> Any:
    """Runs `step(data)` under the backend's convention for `train_step`.

    JAX passes the values of the `state` groups in, and wants the new ones back.
    """
    if NAME != "jax":
        with _without_gradients():
            return step(*arguments)
    values, data = arguments
    flatten = keras.tree.flatten
    with keras.StatelessScope(list(zip(flatten(state), flatten(values), strict=True))) as scope:
        logs = step(data)
    return logs, tuple([scope.get_current_value(v) for v in group] for group in state)


def compiled(model: keras.Model, function: Callable[[Any], Any], jit: bool) -> Callable[[Any], Any]:
    """`function`, as fast as the backend can run it on one device. It changes no variable.

    Keras's own `predict` serves only `call`, and spends 20 ms on a data pipeline each time.
    """
    variables = model.variables

    def run(values: list[Tensor], x: Any) -> Any:
        with Scope(list(zip(variables, values, strict=False))), _without_gradients():
            return function(keras.tree.map_structure(keras.ops.convert_to_tensor, x))

    if NAME == "jax":
        run = jax.jit(run) if jit else run
        return lambda x: run([_local_copy(variable.value) for variable in variables], x)
    if NAME == "tensorflow" and not model.run_eagerly:
        run = tf.function(run, autograph=False, jit_compile=jit, reduce_retracing=True)
        return lambda x: run([], keras.tree.map_structure(tf.convert_to_tensor, x))
    return lambda x: run([], x)


def _local_copy(value: Tensor) -> Tensor:
    """So that a process can predict without the others."""
    shared = keras.distribution.distribution() or not value.is_fully_addressable
    return value.addressable_data(0) if shared and value.is_fully_replicated else value


def eagerly() -> contextlib.AbstractContextManager[Any]:
    """A scope that computes concrete values even while a step is being traced."""
    if NAME == "tensorflow":
        return tf.init_scope()
    if NAME == "jax":
        return jax.ensure_compile_time_eval()
    return contextlib.nullcontext()
