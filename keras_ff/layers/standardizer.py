"""Puts raw features on one scale, from statistics gathered during training."""

from typing import Any

import keras
from keras import ops

from keras_ff import backend
from keras_ff.backend import Shape, Tensor
from keras_ff.utils import tensors
from keras_ff.utils.arguments import register

_LIMIT = 10.0
# Below this share of its mean, a feature's spread is float32 rounding.
_RESOLUTION = 1e-6


@register
class Standardizer(keras.layers.Layer):
    """Centres each feature and divides it by `E[d²] / E|d|`, with `d = x − E[x]`.

    That spread is 1.25 standard deviations for a normal feature. Unlike the standard
    deviation, it does not vanish for one that is rarely on, such as a border pixel.
    Features that never varied give 0, and outputs are clipped to ±10. Before the
    first `update`, inputs pass unchanged.

    Args:
        feature_axes: How many of the last axes tell features apart. Positions along the others
            share their statistics.
    """

    def __init__(self, feature_axes: int = 1, **kwargs: Any) -> None:
        super().__init__(**{**kwargs, "dtype": "float32"})
        self.feature_axes = feature_axes

    def build(self, input_shape: Shape) -> None:
        def statistic(name: str, shape: Shape) -> keras.Variable:
            return self.add_weight(
                name=name, shape=shape, initializer="zeros", trainable=False, aggregation="mean"
            )

        shape = tuple(input_shape[len(input_shape) - self.feature_axes :])
        self.count = statistic("count", ())
        self.mean = statistic("mean", shape)
        self.deviation = statistic("deviation", shape)
        self.spread = statistic("spread", shape)

    def update(self, inputs: Tensor, weight: Tensor) -> None:
        """Folds a batch into the statistics, each sample counting `weight` times."""
        inputs = ops.cast(inputs, "float32")
        total = backend.sum_over_replicas(ops.sum(weight))
        self.count.assign_add(total)
        share = ops.divide_no_nan(total, self.count.value)

        def blend(old: Tensor, values: Tensor) -> Tensor:
            if positions := tuple(range(1, len(values.shape) - self.feature_axes)):
                values = ops.mean(values, axis=positions)
            mean = tensors.weighted_mean(tensors.flatten(values), weight)
            return old + share * (ops.reshape(mean, self.mean.shape) - old)

        # Summing differences from a near value keeps a constant feature's mean exact.
        origin = blend(self.mean.value, inputs)
        origin = ops.where(share < 1, self.mean.value, origin)
        self.mean.assign(origin + blend(0.0, inputs - origin))
        distance = ops.abs(inputs - self.mean)
        deviation = blend(self.deviation, distance)
        # Dividing before squaring keeps any unit within float32's range.
        inverse = ops.divide_no_nan(1.0, deviation)
        old_spread = self.spread * (self.deviation * inverse)
        self.spread.assign(blend(old_spread, distance * (distance * inverse)))
        self.deviation.assign(deviation)

    def call(self, inputs: Tensor, training: bool = False, weight: Tensor = None) -> Tensor:
        if training:
            self.update(inputs, ops.ones(ops.shape(inputs)[:1]) if weight is None else weight)
        varies = self.spread > _RESOLUTION * ops.abs(self.mean)
        gain = ops.where(varies, ops.divide_no_nan(1.0, self.spread.value), 0.0)
        outputs = ops.clip((inputs - self.mean) * gain, -_LIMIT, _LIMIT)
        return ops.where(self.count > 0, outputs, inputs)

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        return input_shape

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "feature_axes": self.feature_axes}
