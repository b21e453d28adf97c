"""The block of the FF models: one FF layer, behind the plain layers that feed it."""

import math
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import keras
from keras import ops

from keras_ff import backend
from keras_ff.backend import Tensor, masks
from keras_ff.layers import FFBlock, FFLayer
from keras_ff.layers.standardizer import Standardizer
from keras_ff.networks.base import Batch
from keras_ff.utils import tensors
from keras_ff.utils.normalization import normalize

#: From a pre-activation to the `(samples or 1, candidates, units)` embeddings to add to it.
Labeller = Callable[[Tensor], Tensor]


class Activity(NamedTuple):
    """What an FF layer made of a batch, with one row for each sample and candidate."""

    preactivation: Tensor
    values: Tensor


class Features(NamedTuple):
    """An FF layer's inputs, which any number of passes can share."""

    values: Any


class LayerBlock:
    """`index` is the layer's position among the FF layers."""

    def __init__(self, index: int, plain: list[Any], layer: FFLayer) -> None:
        self.index, self.indices = index, range(index, index + 1)
        self.plain, self.layer = plain, layer
        self.standardizer: Standardizer | None = None
        #: Whether to bring standardised inputs to nearly one length.
        self.shortens = False
        #: What the pre-activation is multiplied by.
        self.gain = 1.0
        #: Whether the first plain layer turns strings into numbers.
        self.reads_text = False

    def feed(self, inputs: Any, batch: Batch) -> Any:
        """Runs the plain layers."""
        # A black box may have no derivative at all, so it never sees a traced value.
        hidden = masks.apply(lambda t: t if tensors.is_text(t) else ops.stop_gradient(t), inputs)
        for layer in self.plain:
            if layer is self.plain[0] and self.reads_text and not tensors.is_text(hidden):
                continue  # `Chain.convert` has run it.
            # Dropout stays on throughout; statistics freeze with the layer that they feed.
            training = self.index in batch.learners if layer.weights else bool(batch.learners)
            hidden = backend.noise.call(layer, hidden, training)
        if keras.tree.is_nested(hidden) and not isinstance(self.layer, FFBlock):
            parts = [ops.cast(part, "float32") for part in keras.tree.flatten(hidden)]
            hidden = ops.concatenate([tensors.flatten(part) for part in parts], axis=1)
        return hidden

    def features(self, inputs: Any, batch: Batch) -> Features:
        """Runs the plain layers and the standardiser, unless that has been done."""
        if isinstance(inputs, Features):
            return inputs
        hidden, layer = self.feed(inputs, batch), self.layer
        learning = self.index in batch.learners
        if self.standardizer is not None:
            mask = masks.get(hidden) if layer.sequences else None
            hidden = masks.zero_padding(ops.stop_gradient(hidden), mask)
            hidden = self.standardizer(hidden, training=learning, weight=batch.weight)
            if self.shortens:
                # The offset leaves a trace of the length, which with few features may be the class.
                offset = 0.1 + 4 / math.prod(size or 1 for size in hidden.shape[1:])
                hidden = masks.zero_padding(hidden, mask)
                hidden = normalize(hidden, "rms", layer.is_sequence(hidden.shape), offset)
        return Features(hidden)

    def respond(
        self, inputs: Any, batch: Batch, label: Labeller | None = None
    ) -> Iterator[list[Activity]]:
        """The activity of each layer at each step in time. This block has one of both."""
        (hidden,), layer = self.features(inputs, batch), self.layer
        learning, seen = self.index in batch.learners, []

        def hook(preactivation: Tensor) -> Tensor:
            if self.gain != 1:
                preactivation = masks.attach(preactivation * self.gain, masks.get(preactivation))
            seen.append(add_labels(preactivation, label(preactivation)) if label else preactivation)
            return seen[-1]

        values = layer.run(hidden, learning, self.standardizer is not None, hook)
        if not seen:
            # The layer has a `call` of its own, so the label can only follow it.
            values = layer.activate(hook(values)) if label else hook(values)
        yield [Activity(seen[-1], values)]

    def __call__(self, inputs: Any, batch: Batch) -> Tensor:
        return next(self.respond(inputs, batch))[0].values


def add_labels(preactivation: Tensor, embedded: Tensor) -> Tensor:
    """Adds each candidate's embedding at every position. The result has a row for each."""
    mask = masks.get(preactivation)
    mask = None if mask is None else ops.repeat(mask, embedded.shape[1], axis=0)
    for _ in preactivation.shape[2:]:
        embedded = ops.expand_dims(embedded, 2)
    rows = tensors.fold(preactivation[:, None] + ops.cast(embedded, preactivation.dtype))
    return masks.attach(rows, mask)
