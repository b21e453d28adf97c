"""Small things that Keras does, but offers no public way to do."""

import contextlib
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


@contextlib.contextmanager
def dtype_policy(policy: keras.DTypePolicy) -> Iterator[None]:
    """Gives the layers that are made inside it this policy."""
    before = keras.config.dtype_policy()
    keras.config.set_dtype_policy(policy)
    try:
        yield
    finally:
        keras.config.set_dtype_policy(before)


def resize(images: Tensor, size: Any) -> Tensor:
    """Keras's own `resize` refuses a size that TensorFlow learns only when it runs."""
    return (tf.image.resize if NAME == "tensorflow" else keras.ops.image.resize)(
        images, tuple(size)
    )
