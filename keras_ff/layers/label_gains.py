"""The label as a gain on a layer's activities, which differs by channel and by position."""

import math
from typing import Any

import keras
from keras import ops

from keras_ff import goodness
from keras_ff.backend import Shape, Tensor, masks
from keras_ff.layers.class_heads import ClassHead
from keras_ff.utils import tensors

#: The goodness functions that are a sum of powers, with their exponents.
EXPONENTS = {
    goodness.mean_of_squares: 2,
    goodness.sum_of_squares: 2,
    goodness.mean_of_absolutes: 1,
    goodness.sum_of_absolutes: 1,
}
_REGIONS = 4


class LabelGains(ClassHead):
    """The goodness of `activities · relu(1 + scale · embedding[label])`, for every label.

    An image has a gain for each channel in each of 4×4 regions. Goodness adds up powers of the
    activities, so those are pooled by region first, and one matrix product then serves all labels.
    """

    def build(self, input_shape: Shape) -> None:
        regions = (_REGIONS, _REGIONS) if len(input_shape) == 4 else ()
        shape = (self.num_classes, *regions, input_shape[-1])
        initializer = keras.initializers.RandomUniform(-1e-3, 1e-3)
        self.embedding = self.add_weight(shape, initializer, name="label_embedding")

    def call(self, activities: Tensor, scale: float = 1.0) -> Tensor:
        power: Any = ops.square if EXPONENTS[self.goodness] == 2 else ops.abs
        pooled, units = power(activities), activities.shape[-1]
        if len(pooled.shape) == 3:
            pooled = tensors.mean_over_steps(pooled, masks.get(activities))
        elif len(pooled.shape) == 4:
            pooled = _shares_by_region(pooled)
        else:
            pooled = ops.mean(pooled, axis=tuple(range(1, len(pooled.shape) - 1)))
        gains = tensors.flatten(power(ops.relu(1 + scale * self.embedding)))
        mean = ops.matmul(tensors.flatten(pooled), ops.transpose(gains)) / units
        if self.goodness in (goodness.mean_of_squares, goodness.mean_of_absolutes):
            return mean
        size = units if self.stepwise else math.prod(ops.shape(activities)[1:])
        return mean * ops.cast(size, mean.dtype)


def _shares_by_region(images: Tensor) -> Tensor:
    """Each region's share of the mean over all positions, for images of any size."""

    def pooling(length: Any) -> Tensor:
        regions = ops.one_hot(ops.arange(length, dtype="int32") * _REGIONS // length, _REGIONS)
        return ops.transpose(regions) / ops.cast(length, "float32")

    _, height, width, channels = ops.shape(images)
    rows = ops.matmul(pooling(height), ops.reshape(images, (-1, height, width * channels)))
    pooled = ops.matmul(pooling(width), ops.reshape(rows, (-1, width, channels)))
    return ops.reshape(pooled, (-1, _REGIONS, _REGIONS, channels))
