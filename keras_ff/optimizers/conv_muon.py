"""Muon for the kernels of convolutions, which Keras's own Muon leaves to Adam."""

import re
from typing import Any

import keras
from keras import ops

from keras_ff.backend import Tensor
from keras_ff.utils.arguments import register


@register
class ConvMuon(keras.optimizers.Muon):
    """Muon for convolutions, and AdamW for all other weights.

    Muon (Jordan et al., 2024) reads a kernel's momentum as a matrix with one column per filter. It
    makes that matrix nearly orthogonal, so that rare directions learn as fast as common ones.

    Args:
        precision: The type in which it does so, such as `"bfloat16"` where that is quicker.
        **kwargs: The arguments of `keras.optimizers.Muon`.

    Examples:
        >>> ff.optimizers.ConvMuon(0.01, momentum=0.7).get_config()["precision"]
        'float32'
    """

    def __init__(
        self, learning_rate: Any = 0.001, precision: str = "float32", **kwargs: Any
    ) -> None:
        super().__init__(learning_rate, **kwargs)
        self.precision = precision

    def _should_use_adamw(self, variable: keras.Variable) -> bool:
        kernel = len(variable.shape) > 2 and variable.name == "kernel"
        return not kernel or any(re.search(name, variable.path) for name in self.exclude_layers)

    def zeropower_via_newtonschulz5(self, x: Tensor, steps: int) -> Tensor:
        # The result ignores the scale, and small gradients would vanish in float16.
        matrix = _matrix(ops.divide_no_nan(x, ops.max(ops.abs(x))))
        matrix = ops.cast(matrix / (ops.norm(ops.ravel(matrix)) + 1e-7), self.precision)
        even = super().zeropower_via_newtonschulz5(matrix, steps)
        return ops.reshape(ops.cast(even, x.dtype), x.shape)

    def lr_adjust(self, x: Tensor) -> Tensor:
        return ops.reshape(super().lr_adjust(_matrix(x)), x.shape)

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "precision": self.precision}


def _matrix(kernel: Tensor) -> Tensor:
    return ops.reshape(kernel, (-1, kernel.shape[-1]))
