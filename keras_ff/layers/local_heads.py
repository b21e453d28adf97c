"""The default head of a `LocalModel`'s block, which is shaped like the model's output."""

import math
from typing import Any

import keras
from keras import layers, ops

from keras_ff.backend import Shape, Tensor
from keras_ff.utils.arguments import register

# Images are pooled to this many rows and columns first, which keeps a head's cost small.
_MOST_SIDE = 8
_LEAST_WIDTH, _MOST_WIDTH = 64, 256


def default_head(input_shape: Shape, output_shape: Shape) -> keras.layers.Layer:
    """A head from a block's output to the model's logits. Both shapes start with the batch axis."""
    width = min(max(input_shape[-1] or 0, _LEAST_WIDTH), _MOST_WIDTH)
    inputs = keras.Input(input_shape[1:])
    by_position = len(output_shape) > 2 and len(output_shape) == len(input_shape)
    if by_position:
        hidden = _by_position(inputs, width)
    elif len(input_shape) == 4:
        hidden = _pooled_image(inputs, width)
    else:
        hidden = inputs if len(input_shape) == 2 else _pooled_sequence(inputs, width)
    units = output_shape[-1:] if by_position else output_shape[1:]
    if None in units:
        raise ValueError(
            f"A block's output of shape {input_shape} has lost the positions of the model's "
            f"output, {output_shape}. Cut elsewhere, or pass `head=`."
        )
    outputs = layers.Dense(math.prod(length or 1 for length in units))(hidden)
    return keras.Model(inputs, layers.Reshape(units)(outputs) if len(units) > 1 else outputs)


def _normalizer(**options: Any) -> keras.layers.Layer:
    # A dense layer follows, so a scale and an offset would add nothing but time.
    return layers.LayerNormalization(center=False, scale=False, **options)


def _convolution(hidden: Tensor, width: int, strides: int) -> Tensor:
    hidden = layers.Conv2D(width, 3, strides, "same", use_bias=False)(hidden)
    return layers.ReLU()(layers.BatchNormalization(momentum=0.9)(hidden))


def _pooled_image(hidden: Tensor, width: int) -> Tensor:
    """Convolutions let the block keep features that only later layers can combine into a class."""
    window = [max((length or 0) // _MOST_SIDE, 1) for length in hidden.shape[1:3]]
    if max(window) > 1:
        hidden = layers.AveragePooling2D(window)(hidden)
    if hidden.shape[-1] > 2 * width:
        hidden = layers.Conv2D(width, 1, use_bias=False)(hidden)
    hidden = _convolution(_convolution(hidden, width, 2), width, 1)
    return layers.GlobalAveragePooling2D()(hidden)


def _pooled_sequence(hidden: Tensor, width: int) -> Tensor:
    if len(hidden.shape) > 3:
        hidden = layers.Reshape((-1, hidden.shape[-1]))(hidden)
    hidden = layers.Dense(width, "gelu")(_normalizer()(hidden))
    return _normalizer()(AttentionPooling()(hidden))


def _by_position(hidden: Tensor, width: int) -> Tensor:
    if len(hidden.shape) == 4:
        return _convolution(hidden, min(hidden.shape[-1], width), 1)
    normalized = _normalizer()(hidden)
    return _normalizer()(layers.Dense(2 * width, "gelu")(normalized))


@register
class Adapter(keras.layers.Layer):
    """A head that adds a correction to each step, and leaves the logits to the model's own head.

    All blocks then write in terms that this one head reads, so each can refine the one below.
    """

    def build(self, input_shape: Shape) -> None:
        width, options = input_shape[-1] or 0, {"dtype": self.dtype_policy}
        self.normalizer = _normalizer(**options)
        self.inner = layers.Dense(min(max(width, _LEAST_WIDTH), _MOST_WIDTH), "gelu", **options)
        self.outer = layers.Dense(width, **options)
        self.call(keras.KerasTensor(input_shape))

    def call(self, inputs: Tensor) -> Tensor:
        return inputs + self.outer(self.inner(self.normalizer(inputs)))

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        return input_shape


@register
class AttentionPooling(keras.layers.Layer):
    """A learned weighted mean over the real steps of a sequence. It starts as the plain mean."""

    def build(self, input_shape: Shape) -> None:
        self.query = self.add_weight((input_shape[-1], 1), "zeros", name="query")

    def call(self, inputs: Tensor, mask: Tensor = None) -> Tensor:
        logits = ops.matmul(inputs, self.query)
        if mask is not None:
            logits = ops.where(mask[:, :, None], logits, -1e4)
        return ops.sum(ops.softmax(logits, axis=1) * inputs, axis=1)

    def compute_mask(self, inputs: Any, previous_mask: Any) -> None:
        """No steps are left."""

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        return (input_shape[0], input_shape[-1])
