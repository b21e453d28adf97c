"""What every FF layer does: normalise, transform, activate, and measure goodness."""

import functools
import math
from collections.abc import Callable
from typing import Any

import keras
import numpy as np
from keras import ops

from keras_ff import backend, losses
from keras_ff import goodness as goodness_functions
from keras_ff.backend import Shape, Tensor
from keras_ff.utils import tensors
from keras_ff.utils.arguments import check_choice, check_number
from keras_ff.utils.normalization import normalize

_AUTO_ALPHA = 10.0
_PEER_BETA = 0.9


class FFLayer(keras.layers.Layer):
    """The base of all FF layers. No gradient leaves one through its input.

    A subclass implements `build` (and calls this one), `compute_output_shape` and
    `transform`.

    Args:
        activation: Turns the pre-activation into activities.
        normalization: How each input is scaled first: `"rms"` to a root mean square
            of 1, `"unit"` to length 1, or `None`. `"auto"` is `"rms"`, except that
            a model standardises the features of its first FF layer instead, which
            keeps an input's length.
        goodness: A function from `keras_ff.goodness`, its name, or your own.
        loss: This layer's local loss, in place of the model's.
        peer_normalization: The weight of Hinton's penalty that pulls each unit's
            running mean activity towards the layer's mean. He uses 0.03.
    """

    def __init__(
        self,
        activation: Any = None,
        normalization: str | None = "auto",
        goodness: Any = "mean_of_squares",
        loss: Any = None,
        peer_normalization: float = 0.0,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        if normalization is not None:
            check_choice("normalization", normalization, ("auto", "rms", "unit"))
        self.activation = keras.activations.get(activation)
        self.normalization = normalization
        self.goodness = goodness_functions.get(goodness)
        self.loss = losses.get(loss)
        self.peer_normalization = check_number("peer_normalization", peer_normalization)

    def build(self, input_shape: Shape) -> None:
        output_shape = self.compute_output_shape(input_shape)
        self._size = math.prod(length or 1 for length in output_shape[1:])
        if self.peer_normalization:
            self.running_activity = self.add_weight(
                name="running_activity",
                shape=(output_shape[-1],),
                initializer="zeros",
                trainable=False,
                autocast=False,
                aggregation="mean",
            )

    def feature_axes(self, rank: int) -> int:
        """How many of a sample's last axes tell features apart. The others are positions."""
        return 1

    def transform(self, inputs: Tensor, training: bool) -> Tensor:
        """Maps normalised inputs to the pre-activation."""
        raise NotImplementedError

    def preactivate(
        self, inputs: Tensor, training: bool = False, standardized: bool = False
    ) -> Tensor:
        """The pre-activation. `standardized` inputs are not normalised again."""
        inputs = ops.stop_gradient(inputs)
        if not standardized:
            inputs = normalize(inputs, self.normalization)
        return self.transform(ops.cast(inputs, self.compute_dtype), training)

    def call(self, inputs: Tensor, training: bool = False) -> Tensor:
        return self.activation(self.preactivate(inputs, training))

    def compute_goodness(self, activities: Tensor) -> Tensor:
        """The float32 goodness of each row of this layer's output."""
        return self.goodness(ops.cast(tensors.flatten(activities), "float32"))

    @property
    def goodness_scale(self) -> float:
        """The goodness of activities that are as large as the normalised input."""
        return self.typical_goodness(self._size)

    def typical_goodness(self, units: int) -> float:
        """The goodness of `units` of those activities."""
        level = self._size**-0.5 if self.normalization == "unit" else 1.0
        return _goodness_of_constant(self.goodness, units, level)

    @property
    def auto_loss(self) -> losses.LocalLoss:
        """What `loss="auto"` stands for when positives meet negatives."""
        return losses.Symmetric(_AUTO_ALPHA / self.goodness_scale)

    def local_loss(
        self, positive: Tensor, negative: Tensor, sample_weight: Tensor = None
    ) -> Tensor:
        """The scalar loss, for a training loop of your own.

        Args:
            positive: This layer's output for a batch of real inputs.
            negative: Its output for as many made-up inputs.
            sample_weight: One weight a pair.
        """
        goodness = ops.stack(
            [self.compute_goodness(positive), self.compute_goodness(negative)], axis=1
        )
        truth = ops.zeros_like(goodness) + ops.convert_to_tensor([1.0, 0.0])
        threshold = losses.natural_threshold(self.goodness_scale)
        loss = losses.with_threshold(self.loss or self.auto_loss, threshold)
        return loss(truth, goodness, sample_weight)

    def peer_loss(self, preactivation: Tensor, weight: Tensor) -> Tensor:
        """Updates the running mean activities from positives; returns the penalty."""
        # The gradient skips the activation, so that it reaches units that are off.
        activities = preactivation + ops.stop_gradient(
            self.activation(preactivation) - preactivation
        )
        if positions := tuple(range(1, len(activities.shape) - 1)):
            activities = ops.mean(activities, axis=positions)
        mean = tensors.weighted_mean(activities, weight)
        running = _PEER_BETA * self.running_activity + (1 - _PEER_BETA) * mean
        self.running_activity.assign(ops.stop_gradient(running))
        return self.peer_normalization * ops.var(running)

    def get_config(self) -> dict[str, Any]:
        serialize = keras.saving.serialize_keras_object
        return {
            **super().get_config(),
            "activation": keras.activations.serialize(self.activation),
            "normalization": self.normalization,
            "goodness": serialize(self.goodness),
            "loss": serialize(self.loss),
            "peer_normalization": self.peer_normalization,
        }


@functools.lru_cache(maxsize=1024)
def _goodness_of_constant(goodness: Callable[[Tensor], Tensor], units: int, level: float) -> float:
    with backend.eagerly():
        return float(goodness(ops.convert_to_tensor(np.full((1, units), level, "float32")))[0])
