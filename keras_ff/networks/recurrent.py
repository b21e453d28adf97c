"""Hinton's network with top-down input, which is one block."""

from collections.abc import Iterator, Sequence
from typing import Any

import keras
from keras import ops

from keras_ff.backend import Tensor
from keras_ff.networks.base import Batch
from keras_ff.networks.layer_block import Activity, Labeller, LayerBlock, add_labels
from keras_ff.utils.normalization import normalize


class RecurrentBlock:
    """Each layer reads the layers below and above it, and the label is above the last.

    Every input of a layer is under `stop_gradient`, so learning is local in depth and in time.
    """

    def __init__(
        self, links: list[LayerBlock], steps: int, scored_steps: Sequence[int], damping: float
    ) -> None:
        self.links, self.indices = links, range(len(links))
        self.steps, self.scored_steps, self.damping = steps, scored_steps, damping
        self.layers = [link.layer for link in links]
        self.top_down = [
            keras.layers.Dense(
                layer.units, use_bias=False, dtype=layer.dtype_policy, name=f"{layer.name}_top_down"
            )
            for layer in self.layers[:-1]
        ]
        for connection, above in zip(self.top_down, self.layers[1:], strict=True):
            connection(keras.KerasTensor((None, above.units)))

    def respond(self, inputs: Any, batch: Batch, label: Labeller) -> Iterator[list[Activity]]:
        """All layers' activities after each step in training, and otherwise each scored step."""
        # One pass from the bottom up, which all labels share, starts the layers off.
        drives, state = [], []
        for link in self.links:
            ((drive, inputs),) = next(link.respond(inputs, batch))
            drives.append(drive)
            state.append(inputs)
        embedded = label(drives[-1])

        def widen(tensor: Tensor) -> Tensor:
            return ops.repeat(tensor, embedded.shape[1], axis=0)

        # The first step reads only that pass, so it needs one row for each sample.
        shared = [drive + self._from_above(index, state) for index, drive in enumerate(drives[:-1])]
        preactivations = [*map(widen, shared), add_labels(drives[-1], embedded)]
        state, bottom = [*map(widen, state)], widen(drives[0])
        top = add_labels(ops.zeros_like(drives[-1]), embedded)
        for step in range(1, 1 + (self.steps if batch.training else max(self.scored_steps))):
            if step > 1:
                pairs = zip(self.layers[1:], state, strict=False)
                below = [bottom, *(layer.preactivate(hidden) for layer, hidden in pairs)]
                above = [*(self._from_above(i, state) for i in self.indices[:-1]), top]
                preactivations = [a + b for a, b in zip(below, above, strict=True)]
            state = [
                self.damping * ops.stop_gradient(old) + (1 - self.damping) * layer.activate(drive)
                for layer, old, drive in zip(self.layers, state, preactivations, strict=True)
            ]
            if batch.training or step in self.scored_steps:
                yield [*map(Activity, preactivations, state)]

    def _from_above(self, index: int, state: list[Tensor]) -> Tensor:
        # The layer above says how the signals between the two are normalised.
        normalization = self.layers[index + 1].normalization
        return self.top_down[index](normalize(ops.stop_gradient(state[index + 1]), normalization))
