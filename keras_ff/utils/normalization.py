"""Length normalisation, which hides a layer's goodness from the next layer."""

from keras import ops

from keras_ff.backend import Tensor, masks

# Keeps a row of zeros at zero, and is far below the length of any other row.
_EPSILON = 1e-12


def normalize(
    inputs: Tensor, normalization: str | None, stepwise: bool = False, epsilon: float = _EPSILON
) -> Tensor:
    """Scales each sample to length 1 (`"unit"`) or to a root mean square of 1.

    Args:
        stepwise: The samples are sequences. Each step is scaled by the real steps up to it, so
            that neither padding nor a later step can change it.
        epsilon: Added to the square of the length.
    """
    if normalization is None:
        return inputs
    mask = masks.get(inputs)
    # Squares overflow float16.
    inputs = ops.cast(inputs, "float32")
    reduce = ops.sum if normalization == "unit" else ops.mean
    if stepwise:
        squares = reduce(inputs * inputs, axis=2)
        real = ops.ones_like(squares) if mask is None else ops.cast(mask, "float32")
        squares = ops.cumsum(squares * real, axis=1) / ops.maximum(ops.cumsum(real, axis=1), 1)
        squares = squares[:, :, None]
    else:
        squares = reduce(inputs * inputs, tuple(range(1, len(inputs.shape))), keepdims=True)
    return masks.attach(inputs * ops.rsqrt(squares + epsilon), mask)
