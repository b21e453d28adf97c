"""Replicas and processes. JAX sees one global batch; TensorFlow runs the step once per replica."""

import contextlib
from collections.abc import Iterator
from typing import Any

import keras
from keras import ops

from keras_ff.backend.common import NAME, Tensor

if NAME == "tensorflow":
    import tensorflow as tf
elif NAME == "jax":
    import jax


def replicas() -> int:
    """The number of replicas whose gradients the optimizer will add up."""
    if NAME == "tensorflow":
        return tf.distribute.get_strategy().num_replicas_in_sync
    return 1


def sum_over_replicas(value: Tensor) -> Tensor:
    if replicas() == 1 or tf.distribute.in_cross_replica_context():
        return value
    return tf.distribute.get_replica_context().all_reduce("sum", value)


def seed_states(model: keras.Model) -> list[keras.Variable]:
    """The states of a model's random generators, which are its variables that are no weights."""
    weights = set(map(id, model.weights))
    return [variable for variable in model.variables if id(variable) not in weights]


@contextlib.contextmanager
def own_seeds(model: keras.Model) -> Iterator[None]:
    """Gives each replica random numbers of its own, from seeds that all replicas share."""
    if replicas() == 1:
        yield
        return
    shift = ops.stack([tf.distribute.get_replica_context().replica_id_in_sync_group, 0])
    states = seed_states(model)
    for state in states:
        state.assign_add(ops.cast(shift, state.dtype))
    yield
    for state in states:
        state.assign_sub(ops.cast(shift, state.dtype))


def is_chief() -> bool:
    """Whether this is the one process that writes files."""
    return NAME != "jax" or jax.process_index() == 0


def model_scope(model: keras.Model) -> contextlib.AbstractContextManager[Any]:
    """The scope in which to create variables that go with `model`."""
    if NAME == "tensorflow" and not tf.distribute.has_strategy():
        return model.distribute_strategy.scope()
    return contextlib.nullcontext()


def aliases(variable: Any) -> list[Any]:
    """The objects under which an optimizer's `update_step` may receive a variable."""
    if NAME != "tensorflow":
        return [variable]
    native = variable.value if isinstance(variable, keras.Variable) else variable
    return [variable, native, *tf.distribute.get_strategy().experimental_local_results(native)]
