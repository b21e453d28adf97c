"""When to compile with XLA."""

import contextlib
from collections.abc import Iterator

import keras

from keras_ff.backend import noise
from keras_ff.backend.common import NAME

if NAME == "tensorflow":
    import tensorflow as tf

# These train faster under XLA on a TensorFlow CPU. Convolutions get slower, and a
# layer that we do not know may not compile at all.
_FASTER = {
    *("BatchNormalization", "ClassGroups", "ClassProjection", "Dense", "FFDense"),
    *(kind.__name__ for kind in noise.FORMULAS),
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


@contextlib.contextmanager
def setting(model: keras.Model, name: str, value: object) -> Iterator[None]:
    """Changes a setting of `compile` for a while."""
    before = getattr(model, name)
    setattr(model, name, value)
    try:
        yield
    finally:
        setattr(model, name, before)
