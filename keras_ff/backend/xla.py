"""When to compile with XLA."""

import contextlib
from collections.abc import Iterator
from typing import Any

import keras

from keras_ff.backend import noise
from keras_ff.backend.common import NAME
from keras_ff.backend.keras_gaps import is_stock

if NAME == "tensorflow":
    import tensorflow as tf

# These train faster under XLA on a TensorFlow CPU. Convolutions get slower, and a
# layer that we do not know may not compile at all.
_FASTER = {
    *("Dense", "FFDense", "MultiHeadAttention", "Adapter", "AttentionPooling"),
    *("ClassGroups", "ClassProjection", "BatchNormalization", "LayerNormalization"),
    *("Normalization", "Rescaling", "Standardizer", "ReLU", "Softmax"),
    *("Add", "Concatenate", "GlobalAveragePooling1D"),
    *("Flatten", "Identity", "InputLayer", "Reshape"),
}
# A localized model with more weights gains little time from XLA, and needs more memory under it.
_MOST_WEIGHTS = 5_000_000
_WARPS = {"RandomRotation", "RandomShear", "RandomTranslation", "RandomZoom"}


def allow_warps(model: keras.Model) -> None:
    """Lets JAX compile Keras's geometric augmentations.

    Keras marks them as not compilable, which holds for TensorFlow alone. On JAX it would run the
    whole step operation by operation, several times slower.
    """
    for layer in model._flatten_layers():
        if NAME == "jax" and type(layer).__name__ in _WARPS:
            layer.supports_jit = True


def speeds_up_training(model: keras.Model, measures: Any) -> bool:
    """Whether XLA pays here although Keras leaves it off.

    Args:
        measures: Metrics and Keras losses. One of the user's own may call NumPy, which XLA cannot.
    """
    if not all(map(is_stock, keras.tree.flatten(measures))):
        return False
    if NAME != "tensorflow" or tf.distribute.has_strategy():
        return False
    # Noise is quick only where `noise.call` makes it, which is directly between FF layers.
    known = all(type(layer) in noise.FORMULAS or _is_faster(layer) for layer in model.layers)
    return known and not tf.config.list_physical_devices("GPU")


def _is_faster(part: Any) -> bool:
    if isinstance(part, keras.layers.Activation):
        return is_stock(part.activation)
    if type(part).__name__ not in ("Functional", "Sequential"):
        return type(part).__name__ in _FASTER and not getattr(part, "dropout", 0)
    graph = getattr(part, "_functional", part)
    if graph is None or part.count_params() > _MOST_WEIGHTS:
        return False
    # Each new length would be compiled anew.
    fixed = all(None not in tensor.shape[1:] for tensor in graph.inputs)
    return fixed and all(map(_is_faster, graph.operations))


def sharing_calls(
    model: keras.Model, steps: int, epochs: int
) -> contextlib.AbstractContextManager[None]:
    """TensorFlow idles between calls for a quarter of a dense step, so unwatched steps share one.

    Args:
        steps: The number of such steps in an epoch. A few would not earn back the longer tracing.
    """
    asked, pays = model.steps_per_execution, steps >= 10 and steps * epochs >= 50
    return setting(model, "steps_per_execution", 10 if asked == 1 and pays else asked)


@contextlib.contextmanager
def setting(model: keras.Model, name: str, value: object) -> Iterator[None]:
    """Changes a setting of `compile` for a while."""
    before = getattr(model, name)
    setattr(model, name, value)
    try:
        yield
    finally:
        setattr(model, name, before)
