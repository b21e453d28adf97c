"""The convolutional FF layer."""

from typing import Any

import keras
from keras import ops

from keras_ff.backend import Shape, Tensor
from keras_ff.layers.ff_layer import FFLayer
from keras_ff.utils.arguments import register

# The rest keeps what the mean itself tells, such as a colour, or everything in a 1×1 image.
_CENTERED_SHARE = 0.8


@register
class FFConv2D(FFLayer):
    """A 2-D convolution that learns from its own goodness.

    It takes the arguments of `keras.layers.Conv2D` and of `FFLayer`, and applies ReLU by default.

    Args:
        center: Under `normalization="auto"`, first take most of each channel's mean over the
            positions away. Activities are never negative, and a deep stack learns poorly from such
            inputs.

    Shapes: `(batch, height, width, channels)` to `(batch, new height, new width, filters)`. Grey
    images may leave out the channel axis.

    Examples:
        >>> tuple(ff.layers.FFConv2D(8, 3, padding="same")(np.ones((2, 28, 28))).shape)
        (2, 28, 28, 8)
    """

    def __init__(
        self,
        filters: int,
        kernel_size: Any,
        strides: Any = (1, 1),
        padding: str = "valid",
        data_format: str | None = None,
        dilation_rate: Any = (1, 1),
        groups: int = 1,
        activation: Any = "relu",
        use_bias: bool = True,
        kernel_initializer: Any = "glorot_uniform",
        bias_initializer: Any = "zeros",
        kernel_regularizer: Any = None,
        bias_regularizer: Any = None,
        activity_regularizer: Any = None,
        kernel_constraint: Any = None,
        bias_constraint: Any = None,
        center: bool = True,
        **kwargs: Any,
    ) -> None:
        super().__init__(activation, activity_regularizer=activity_regularizer, **kwargs)
        self.center = center
        self.convolution = keras.layers.Conv2D(
            filters,
            kernel_size,
            strides,
            padding,
            data_format,
            dilation_rate,
            groups,
            use_bias=use_bias,
            kernel_initializer=kernel_initializer,
            bias_initializer=bias_initializer,
            kernel_regularizer=kernel_regularizer,
            bias_regularizer=bias_regularizer,
            kernel_constraint=kernel_constraint,
            bias_constraint=bias_constraint,
            trainable=self.trainable,
            dtype=self.dtype_policy,
            name="convolution",
        )
        if self.convolution.data_format != "channels_last":
            raise ValueError(
                "FF layers keep their units on the last axis. Put a `keras.layers.Permute` first, "
                "and pass data_format='channels_last'."
            )

    @property
    def kernel(self) -> keras.Variable:
        return self.convolution.kernel

    @property
    def bias(self) -> keras.Variable | None:
        return self.convolution.bias

    def build(self, input_shape: Shape) -> None:
        if len(input_shape) not in (3, 4):
            raise ValueError(
                "FFConv2D needs images of shape (height, width) or (height, width, channels). Put "
                f"`keras.layers.Reshape` first. Received: samples of shape {input_shape[1:]}"
            )
        self.convolution.build(_with_channels(input_shape))
        super().build(input_shape)

    def feature_axes(self, rank: int) -> int:
        return rank - 2

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        return self.convolution.compute_output_shape(_with_channels(input_shape))

    def normalize(self, inputs: Tensor) -> Tensor:
        if self.center and self.normalization == "auto":
            inputs = ops.cast(inputs, "float32")
            inputs = inputs - _CENTERED_SHARE * ops.mean(inputs, axis=(1, 2), keepdims=True)
        return super().normalize(inputs)

    def transform(self, inputs: Tensor, training: bool) -> Tensor:
        return self.convolution(inputs if len(inputs.shape) == 4 else inputs[..., None])

    def get_config(self) -> dict[str, Any]:
        return {**self.convolution.get_config(), **super().get_config(), "center": self.center}

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> Any:
        # A layer that was saved without `center` learned on inputs that were not centred.
        layer = super().from_config(config)
        layer.center = config.get("center", False)
        return layer


def _with_channels(shape: Shape) -> Shape:
    return (*shape, 1) if len(shape) == 3 else tuple(shape)
