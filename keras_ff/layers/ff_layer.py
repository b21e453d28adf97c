"""What every FF layer does: normalise, transform, activate, and measure goodness."""

import contextvars
import functools
import math
from collections.abc import Callable
from typing import Any, NamedTuple, Self

import keras
import numpy as np
from keras import ops

from keras_ff import backend, losses
from keras_ff import goodness as goodness_functions
from keras_ff.backend import Shape, Tensor, masks
from keras_ff.utils import tensors
from keras_ff.utils.arguments import (
    check_choice,
    check_number,
    given_arguments,
    remember_arguments,
    serialize,
)
from keras_ff.utils.normalization import normalize

_AUTO_ALPHA = 10.0
_PEER_BETA = 0.9
_SOME_LENGTH = 60


class _Request(NamedTuple):
    """What a model asks of the layer that it is running."""

    layer: Any = None
    scaled: bool = False
    hook: Callable[[Tensor], Tensor] = lambda preactivation: preactivation


# Not arguments of `call`, so that a subclass can override `call` without knowing of them.
_NO_REQUEST = _Request()
_REQUEST = contextvars.ContextVar("request", default=_NO_REQUEST)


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
        sequences: Read samples of shape `(steps, features)` as sequences: leave padding out, and
            let no step depend on a later one. `False` reads each sample as a whole.
    """

    def __new__(cls, *args: Any, **kwargs: Any) -> Self:
        layer = super().__new__(cls, *args, **kwargs)
        remember_arguments(layer, args, kwargs)
        return layer

    def __init__(
        self,
        activation: Any = None,
        normalization: str | None = "auto",
        goodness: Any = "mean_of_squares",
        loss: Any = None,
        peer_normalization: float = 0.0,
        sequences: bool = True,
        **kwargs: Any,
    ) -> None:
        # Raw inputs may not fit in float16 until they are normalised.
        super().__init__(**{"autocast": False, **kwargs})
        self.supports_masking, self.sequences = True, sequences
        if normalization is not None:
            check_choice("normalization", normalization, ("auto", "rms", "unit"))
        self.activation = keras.activations.get(activation)
        self.normalization = normalization
        self.goodness = goodness_functions.get(goodness)
        self.loss = losses.get(loss)
        self.peer_normalization = check_number("peer_normalization", peer_normalization)

    def build(self, input_shape: Shape) -> None:
        output_shape = self.compute_output_shape(input_shape)
        units = output_shape[-1:] if self.is_sequence(output_shape) else output_shape[1:]
        self._size = math.prod(length or 1 for length in units)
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

    def is_sequence(self, shape: Shape) -> bool:
        """Whether a batch of this shape has steps along its second axis."""
        return self.sequences and len(shape) == 3 and self.feature_axes(2) == 1

    def keeps_steps(self, input_shape: Shape) -> bool:
        """Whether a sequence comes out as long as it went in, so that its mask still holds."""
        if not self.is_sequence(input_shape):
            return False
        steps = input_shape[1] or _SOME_LENGTH
        return tuple(self.compute_output_shape((None, steps, input_shape[2]))[1:-1]) == (steps,)

    def takes_raw(self, inputs: Any) -> bool:
        """Whether these inputs must not be scaled, as token ids must not."""
        return False

    def normalize(self, inputs: Tensor) -> Tensor:
        return normalize(inputs, self.normalization, self.is_sequence(inputs.shape))

    def preactivate(self, inputs: Any, training: bool = False) -> Tensor:
        """Normalises and transforms the inputs. A model adds its label to the result."""
        request = _REQUEST.get() if _REQUEST.get().layer is self else _NO_REQUEST
        inputs = masks.apply(ops.stop_gradient, inputs)
        if self.takes_raw(inputs):
            return request.hook(self.transform(inputs, training))
        mask = masks.get(inputs) if self.sequences else None
        inputs = masks.zero_padding(ops.stop_gradient(inputs), mask)
        if not request.scaled:
            inputs = self.normalize(inputs)
        outputs = self.transform(masks.attach(ops.cast(inputs, self.compute_dtype), mask), training)
        if masks.get(outputs) is None and mask is not None and self.keeps_steps(inputs.shape):
            masks.attach(outputs, mask)
        return request.hook(outputs)

    def activate(self, preactivation: Tensor) -> Tensor:
        """The activities, which are zero where a sequence is padded."""
        mask = masks.get(preactivation) if self.is_sequence(preactivation.shape) else None
        return masks.zero_padding(self.activation(preactivation), mask)

    def call(self, inputs: Any, training: bool = False) -> Tensor:
        return self.activate(self.preactivate(inputs, training))

    def compute_mask(self, inputs: Any, previous_mask: Any) -> None:
        """`call` attaches the mask itself."""

    def run(
        self, inputs: Any, training: bool, scaled: bool, hook: Callable[[Tensor], Tensor]
    ) -> Tensor:
        """Calls the layer for a model.

        Args:
            scaled: The model has scaled the inputs, so they are not normalised again.
            hook: Sees the pre-activation, and returns the one to activate.
        """
        token = _REQUEST.set(_Request(self, scaled, hook))
        try:
            return self(inputs, training=training)
        finally:
            _REQUEST.reset(token)

    def compute_goodness(self, activities: Tensor) -> Tensor:
        """The float32 goodness of each row of this layer's output.

        A sequence's goodness is the mean over its real steps.
        """
        values = ops.cast(activities, "float32")
        if not self.is_sequence(values.shape):
            return self.goodness(tensors.flatten(values))
        by_step = ops.reshape(self.goodness(tensors.fold(values)), ops.shape(values)[:2])
        return tensors.mean_over_steps(by_step, masks.get(activities))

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
            sample_weight: One weight per pair.
        """
        goodness = ops.stack(
            [self.compute_goodness(positive), self.compute_goodness(negative)], axis=1
        )
        truth = ops.zeros_like(goodness) + ops.convert_to_tensor([1.0, 0.0])
        loss = losses.with_threshold(self.loss or self.auto_loss, self.goodness_scale)
        return loss(truth, goodness, sample_weight)

    def peer_loss(self, preactivation: Tensor, weight: Tensor) -> Tensor:
        """Updates the running mean activities from positives; returns the penalty."""
        # The gradient skips the activation, so that it reaches units that are off.
        activities = preactivation + ops.stop_gradient(
            self.activation(preactivation) - preactivation
        )
        if self.is_sequence(activities.shape):
            activities = tensors.mean_over_steps(activities, masks.get(preactivation))
        elif positions := tuple(range(1, len(activities.shape) - 1)):
            activities = ops.mean(activities, axis=positions)
        mean = tensors.weighted_mean(activities, weight)
        running = _PEER_BETA * self.running_activity + (1 - _PEER_BETA) * mean
        self.running_activity.assign(ops.stop_gradient(running))
        return self.peer_normalization * ops.var(running)

    def get_config(self) -> dict[str, Any]:
        # Keras stops saving a subclass's own arguments as soon as a parent defines this method.
        ours = [
            f.__module__.startswith("keras_ff.") for f in (self.get_config, type(self).__init__)
        ]
        return {
            **(given_arguments(self) if ours == [True, False] else {}),
            **super().get_config(),
            "activation": keras.activations.serialize(self.activation),
            "normalization": self.normalization,
            "goodness": serialize(self.goodness),
            "loss": serialize(self.loss),
            "peer_normalization": self.peer_normalization,
            "sequences": self.sequences,
        }


@functools.lru_cache(maxsize=1024)
def _goodness_of_constant(goodness: Callable[[Tensor], Tensor], units: int, level: float) -> float:
    with backend.eagerly():
        return float(goodness(ops.convert_to_tensor(np.full((1, units), level, "float32")))[0])
