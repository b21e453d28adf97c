"""The fully connected FF layer."""

import math
from typing import Any

import keras
from keras import ops

from keras_ff.backend import Shape, Tensor
from keras_ff.layers.ff_layer import FFLayer
from keras_ff.utils import tensors
from keras_ff.utils.arguments import check_count, register


@register
class FFDense(FFLayer):
    """A fully connected layer that learns from its own goodness.

    From Hinton, "The Forward-Forward Algorithm" (arXiv 2212.13345). It takes the
    arguments of `keras.layers.Dense` and of `FFLayer`. Unlike `Dense`, it applies
    ReLU by default and flattens its input, so images need no reshaping.

    Shapes: `(batch, ...)` to `(batch, units)`.

    Examples:
        >>> tuple(ff.layers.FFDense(16)(np.ones((2, 28, 28))).shape)
        (2, 16)
    """

    def __init__(
        self,
        units: int,
        activation: Any = "relu",
        use_bias: bool = True,
        kernel_initializer: Any = "glorot_uniform",
        bias_initializer: Any = "zeros",
        kernel_regularizer: Any = None,
        bias_regularizer: Any = None,
        activity_regularizer: Any = None,
        kernel_constraint: Any = None,
        bias_constraint: Any = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(activation, activity_regularizer=activity_regularizer, **kwargs)
        self.units = check_count("units", units)
        self.use_bias = use_bias
        self.kernel_initializer = keras.initializers.get(kernel_initializer)
        self.bias_initializer = keras.initializers.get(bias_initializer)
        self.kernel_regularizer = keras.regularizers.get(kernel_regularizer)
        self.bias_regularizer = keras.regularizers.get(bias_regularizer)
        self.kernel_constraint = keras.constraints.get(kernel_constraint)
        self.bias_constraint = keras.constraints.get(bias_constraint)

    def build(self, input_shape: Shape) -> None:
        if None in input_shape[1:]:
            raise ValueError(
                "FFDense needs inputs of one fixed shape. Resize, pad or pool them "
                f"first. Received: input_shape={input_shape}"
            )
        self.kernel = self.add_weight(
            name="kernel",
            shape=(math.prod(length or 0 for length in input_shape[1:]), self.units),
            initializer=self.kernel_initializer,
            regularizer=self.kernel_regularizer,
            constraint=self.kernel_constraint,
        )
        if self.use_bias:
            self.bias = self.add_weight(
                name="bias",
                shape=(self.units,),
                initializer=self.bias_initializer,
                regularizer=self.bias_regularizer,
                constraint=self.bias_constraint,
            )
        super().build(input_shape)

    def feature_axes(self, rank: int) -> int:
        return rank

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        return (input_shape[0], self.units)

    def transform(self, inputs: Tensor, training: bool) -> Tensor:
        kernel = ops.cast(self.kernel, self.compute_dtype)
        outputs = ops.matmul(tensors.flatten(inputs), kernel)
        if self.use_bias:
            outputs = outputs + ops.cast(self.bias, self.compute_dtype)
        return outputs

    def get_config(self) -> dict[str, Any]:
        config = {**super().get_config(), "units": self.units, "use_bias": self.use_bias}
        for weight in ("kernel", "bias"):
            for part in ("initializer", "regularizer", "constraint"):
                name = f"{weight}_{part}"
                config[name] = keras.saving.serialize_keras_object(getattr(self, name))
        return config
