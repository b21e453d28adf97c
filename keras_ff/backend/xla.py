"""When to compile with XLA."""

import contextlib
from collections.abc import Iterator
from typing import Any

import keras

from keras_ff.backend import masks
from keras_ff.backend.common import NAME, Tensor

if NAME == "tensorflow":
    import tensorflow as tf

# These train faster under XLA on a TensorFlow CPU. Convolutions and random noise get slower, and a
# layer that we do not know may not compile at all.
_FASTER = {
    *("BatchNormalization", "ClassGroups", "ClassProjection", "Dense", "Dropout", "FFDense"),
    *("Flatten", "LayerNormalization", "Normalization", "Rescaling", "Reshape", "Standardizer"),
}
_WARPS = {"RandomRotation", "RandomShear", "RandomTranslation", "RandomZoom"}


def allow_warps(model: keras.Model) -> None:
    """Lets JAX compile Keras's geometric augmentations.

    Keras marks them as not compilable, which holds for TensorFlow alone. On JAX it would run the
    whole step operation by operation, several times slower.
    """
    for layer in model._flatten_layers():
        if NAME == "jax" and type(layer).__name__ in _WARPS:
            layer.supports_jit = True


def speeds_up_training(model: keras.Model) -> bool:
    """Whether XLA pays here although Keras leaves it off."""
    if NAME != "tensorflow" or tf.distribute.has_strategy():
        return False
    known = all(type(layer).__name__ in _FASTER for layer in model.layers)
    return known and not tf.config.list_physical_devices("GPU")


def sharing_calls(model: keras.Model, steps: int) -> contextlib.AbstractContextManager[None]:
    """TensorFlow idles between calls for a quarter of a dense step, so unwatched steps share one.

    Args:
        steps: The number of such steps in an epoch. A few would not earn back the longer tracing.
    """
    asked = model.steps_per_execution
    return setting(model, "steps_per_execution", 10 if asked == 1 and steps >= 50 else asked)


def call(layer: keras.layers.Layer, inputs: Any, training: bool) -> Any:
    """Calls a plain layer.

    TensorFlow's random numbers take longer under XLA on a CPU than the rest of a dense step, so
    there `Dropout` takes its mask from a hash of its seed and each value's position.
    """
    plain_dropout = type(layer) is keras.layers.Dropout and layer.noise_shape is None
    if not (NAME == "tensorflow" and plain_dropout and training and 0 < layer.rate < 1):
        return layer(inputs, training=training)
    mask, inputs = masks.get(inputs), tf.cast(inputs, layer.compute_dtype)
    seed, count = tf.unstack(tf.cast(layer.seed_generator.next(), "uint32"))
    positions = tf.cast(tf.range(tf.size(inputs)), "uint32")
    bits = _hash(tf.bitwise.bitwise_xor(_hash(positions), _hash(_hash(seed) + count)))
    kept = tf.reshape(tf.cast(bits, "float32") >= layer.rate * 2**32, tf.shape(inputs))
    return masks.attach(tf.where(kept, inputs / (1 - layer.rate), tf.zeros_like(inputs)), mask)


def _hash(bits: Tensor) -> Tensor:
    """The last step of MurmurHash3, in which each bit changes half of all bits."""
    for shift, factor in ((16, 0x85EBCA6B), (13, 0xC2B2AE35), (16, 1)):
        mixed = tf.bitwise.bitwise_xor(bits, tf.bitwise.right_shift(bits, shift))
        bits = mixed * tf.constant(factor, "uint32")
    return bits


@contextlib.contextmanager
def setting(model: keras.Model, name: str, value: object) -> Iterator[None]:
    """Changes a setting of `compile` for a while."""
    before = getattr(model, name)
    setattr(model, name, value)
    try:
        yield
    finally:
        setattr(model, name, before)
