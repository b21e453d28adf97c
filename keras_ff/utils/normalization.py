"""Length normalisation, which hides a layer's goodness from the next layer."""

from keras import ops

from keras_ff.backend import Tensor

# Keeps a row of zeros at zero, and is far below the length of any other row.
_EPSILON = 1e-12


def normalize(inputs: Tensor, normalization: str | None) -> Tensor:
    """Scales each sample to length 1 (`"unit"`) or to a root mean square of 1."""
    if normalization is None:
        return inputs
    # Squares overflow float16.
    inputs = ops.cast(inputs, "float32")
    reduce = ops.sum if normalization == "unit" else ops.mean
    axes = tuple(range(1, len(inputs.shape)))
    return inputs * ops.rsqrt(reduce(inputs * inputs, axes, keepdims=True) + _EPSILON)
