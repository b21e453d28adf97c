"""Small things that Keras does, but offers no public way to do."""

import contextlib
import functools
import inspect
from collections.abc import Iterator
from typing import Any

import keras
from keras.src.losses.losses import LossFunctionWrapper

from keras_ff.backend.common import NAME, Tensor

if NAME == "tensorflow":
    import tensorflow as tf


def loss_object(identifier: Any) -> keras.losses.Loss:
    """A loss that takes weights and masks, also from a name or a function."""
    loss = keras.losses.get(identifier)
    return loss if isinstance(loss, keras.losses.Loss) else LossFunctionWrapper(loss)


def is_stock(measure: Any) -> bool:
    """Whether a metric, a loss or a function is Keras's own, and not the user's in a wrapper."""
    inner = getattr(measure, "fn", None) or getattr(measure, "_fn", measure)
    return getattr(inner, "__module__", "keras").partition(".")[0] == "keras"


@contextlib.contextmanager
def dtype_policy(policy: keras.DTypePolicy) -> Iterator[None]:
    """Gives the layers that are made inside it this policy."""
    before = keras.config.dtype_policy()
    keras.config.set_dtype_policy(policy)
    try:
        yield
    finally:
        keras.config.set_dtype_policy(before)


def given_keywords(node: Any) -> dict[str, Any]:
    """The keywords of a call in a graph, without a `training` that is only the layer's default."""
    kwargs = dict(node.arguments.kwargs)
    if "training" in kwargs and _records_defaults():
        parameter = inspect.signature(node.operation.call).parameters.get("training")
        if parameter is not None and kwargs["training"] is parameter.default:
            del kwargs["training"]
    return kwargs


@functools.cache
def _records_defaults() -> bool:
    """Keras 3.13 notes that default in the graph, and overrides it when the graph runs."""
    layer = keras.layers.Dropout(0.5, seed=0, name="probe")
    layer(keras.KerasTensor((1, 1)))
    return "training" in layer._inbound_nodes[0].arguments.kwargs


def resize(images: Tensor, size: Any) -> Tensor:
    """Keras's own `resize` refuses a size that TensorFlow learns only when it runs."""
    return (tf.image.resize if NAME == "tensorflow" else keras.ops.image.resize)(
        images, tuple(size)
    )
