"""Puts raw features on one scale."""

from typing import Any

import keras
import numpy as np
from keras import ops

from keras_ff import backend
from keras_ff.backend import Shape, Tensor, masks
from keras_ff.layers import quantiles
from keras_ff.utils import migration, tensors
from keras_ff.utils.arguments import register

_LIMIT = 10.0
# Below this share of its mean, a feature's spread is float32 rounding.
_RESOLUTION = 1e-6
# A column this many widths away from zero would lose three of float32's seven digits.
_FAR = 1000
# The distance, in spreads, of any other value in a column that was constant.
_UNSEEN = 1000.0


@register
class Standardizer(keras.layers.Layer):
    """Evens out wild features, then centres each and divides it by `E[d²] / E|d|`.

    Here `d = x − E[x]`. That spread is 1.25 standard deviations for a normal feature. Unlike the
    standard deviation, it does not vanish for one that is rarely on, such as a border pixel.
    Features that never varied give 0, and outputs are clipped to ±10.

    `adapt` finds the wild features, as `quantiles` defines them, and starts the statistics. Each
    training batch then refines those. Before either, inputs pass unchanged.

    Args:
        feature_axes: How many of the last axes tell features apart. Positions along the others
            share their statistics.

    Attributes:
        origin: What the model subtracts from its inputs before it rounds them to float32.
    """

    def __init__(self, feature_axes: int = 1, **kwargs: Any) -> None:
        super().__init__(**{**kwargs, "dtype": "float32"})
        self.feature_axes, self.supports_masking = feature_axes, True

    def build(self, input_shape: Shape) -> None:
        def statistic(name: str, shape: Shape) -> keras.Variable:
            return self.add_weight(shape, "zeros", name=name, trainable=False, aggregation="mean")

        shape = tuple(input_shape[len(input_shape) - self.feature_axes :])
        knots = len(quantiles.NORMAL_KNOTS)
        self.count = statistic("count", ())
        self.mean = statistic("mean", shape)
        self.deviation = statistic("deviation", shape)
        self.spread = statistic("spread", shape)
        self.origin = statistic("origin", shape)
        self.knots = statistic("knots", (knots, *shape))
        self.slopes = statistic("slopes", (knots - 1, *shape))
        self.adapted = statistic("adapted", ())
        self.input_spec = keras.InputSpec(min_ndim=2, axes=dict(enumerate(shape, -len(shape))))

    def adapt(self, rows: np.ndarray, weight: np.ndarray, may_shift: bool) -> None:
        """Measures the features that are new, or have changed their scale, on a sample.

        Args:
            rows: `(samples, features)`, before `origin` is subtracted.
            weight: One for each row.
            may_shift: Whether the model can subtract an `origin`.
        """

        def flat(variable: keras.Variable) -> np.ndarray:
            return np.reshape(variable.numpy(), (-1, rows.shape[1])).astype("float64")

        found = quantiles.describe(rows)
        stale = quantiles.rescaled(flat(self.knots) + flat(self.origin), found)
        stale |= not self.count.numpy()
        if not stale.any():
            return
        centre = quantiles.centre(found.knots).astype("float32")
        origin = may_shift * centre * (abs(centre) > _FAR * quantiles.width(found.knots))
        knots, values = found.knots - origin, np.subtract(rows, origin, dtype="float64")
        wild = found.slopes.any(axis=0)
        values[:, wild] = _even(np, values[:, wild], knots[:, wild], found.slopes[:, wild])
        # Differences from the first row keep a constant feature's mean exact.
        shares = weight / weight.sum()
        mean = values[0] + np.einsum("r,rf", shares, values - values[0])
        distance = abs(values - mean)
        deviation = np.einsum("r,rf", shares, distance)
        spread = np.einsum("r,rf,rf->f", shares, distance, distance) / np.maximum(deviation, 1e-300)
        new = mean, deviation, spread, origin, knots, found.slopes
        for variable, value in zip(self.weights[1:-1], new, strict=True):
            variable.assign(np.where(stale, value, flat(variable)).reshape(variable.shape))
        if stale.all():
            backend.assign([self.count, self.adapted], [weight.sum(), 1])

    def _evened(self, inputs: Tensor, growth: float = 0) -> Tensor:
        knots, slopes = ops.convert_to_tensor(self.knots), ops.convert_to_tensor(self.slopes)

        def even() -> Tensor:
            wild = ops.max(slopes, axis=0) > 0
            return ops.where(wild, _even(ops, inputs, knots, slopes, growth), inputs)

        # Images have no wild features, and so pay nothing.
        return ops.cond(backend.host.any_positive(self.slopes), even, lambda: inputs)

    def update(self, inputs: Tensor, weight: Tensor, mask: Tensor = None) -> None:
        """Folds evened inputs into the statistics, each sample counting `weight` times."""
        total = backend.sum_over_replicas(ops.sum(weight))
        self.count.assign_add(total)
        share = ops.divide_no_nan(total, self.count.value)

        def blend(old: Tensor, values: Tensor) -> Tensor:
            if mask is not None and self.feature_axes == 1:
                values = tensors.mean_over_steps(values, mask)
            if positions := tuple(range(1, len(values.shape) - self.feature_axes)):
                values = ops.mean(values, axis=positions)
            mean = tensors.weighted_mean(tensors.flatten(values), weight)
            return old + share * (ops.reshape(mean, self.mean.shape) - old)

        # An outlier that the sample missed counts no more than the outputs let it.
        reach = ops.where(self.spread > 0, _LIMIT * self.spread, np.inf)
        inputs = ops.clip(inputs, self.mean - reach, self.mean + reach)
        # Summing differences from a near value keeps a constant feature's mean exact.
        near = ops.where(share < 1, self.mean.value, blend(self.mean.value, inputs))
        self.mean.assign(near + blend(0.0, inputs - near))
        distance = ops.abs(inputs - self.mean)
        deviation = blend(self.deviation, distance)
        # Dividing before squaring keeps any unit within float32's range.
        inverse = ops.divide_no_nan(1.0, deviation)
        old_spread = self.spread * (self.deviation * inverse)
        self.spread.assign(blend(old_spread, distance * (distance * inverse)))
        self.deviation.assign(deviation)

    def _gain(self) -> Tensor:
        varies = self.spread > _RESOLUTION * ops.abs(self.mean)
        return ops.where(varies, ops.divide_no_nan(1.0, self.spread.value), 0.0)

    def call(self, inputs: Tensor, training: bool = False, weight: Tensor = None) -> Tensor:
        mask, inputs = masks.get(inputs), self._evened(ops.cast(inputs, "float32"))
        if training:
            weight = ops.ones(ops.shape(inputs)[:1]) if weight is None else weight
            self.update(inputs, weight, mask)
        outputs = ops.clip((inputs - self.mean) * self._gain(), -_LIMIT, _LIMIT)
        return ops.where(self.count > 0, outputs, inputs)

    def strangeness(self, inputs: Tensor) -> Tensor:
        """Each sample's mean squared distance from the training data, with nothing clipped."""
        distance = ops.abs(self._evened(ops.cast(inputs, "float32"), growth=10) - self.mean)
        gain, changed = self._gain(), distance > _LIMIT * _RESOLUTION * ops.abs(self.mean)
        scores = ops.where(gain > 0, distance * gain, _UNSEEN * ops.cast(changed, "float32"))
        scores = masks.zero_padding(ops.minimum(scores, 1e15), masks.get(inputs))
        return self.adapted * ops.mean(tensors.flatten(ops.square(scores)), axis=1)

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        return input_shape

    def load_own_variables(self, store: Any) -> None:
        super().load_own_variables(migration.standardizer_weights(store, quantiles.NORMAL_KNOTS))

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "feature_axes": self.feature_axes}


def _even(lib: Any, values: Tensor, knots: Tensor, slopes: Tensor, growth: float = 0) -> Tensor:
    """Rises by the given slopes between the knots, and levels off beyond them.

    `lib` is NumPy or `keras.ops`. With `growth` it keeps rising instead.
    """
    beyond = (values - lib.clip(values, knots[0], knots[-1])) / (knots[-1] - knots[0] + 1e-30)
    beyond = lib.clip(beyond, -1e15, 1e15)
    axis = -len(knots.shape)
    past = lib.maximum(lib.expand_dims(values, axis) - knots[:-1], 0)
    covered = lib.minimum(past, knots[1:] - knots[:-1])
    rise = lib.sum(slopes * covered, axis=axis)
    return rise + 2 * beyond / (0.25 + lib.abs(beyond)) + growth * beyond
