"""Schedules: which layers learn in which epoch."""

from collections.abc import Sequence
from typing import Any

from keras_ff.utils.arguments import Configurable, check_count, register, resolve


class Schedule(Configurable):
    """Divides training into phases. Each phase starts with a fresh optimizer."""

    def phase(self, epoch: int, depth: int) -> int:
        """The phase that `epoch`, counted from 0, belongs to."""
        raise NotImplementedError

    def learners(self, phase: int, depth: int) -> range:
        """The FF layers that learn in `phase`."""
        raise NotImplementedError

    def voters(self, voters: Sequence[int], started: int) -> list[int]:
        """The voters among the first `started` layers, or else the newest of those layers."""
        return [index for index in voters if index < started] or [started - 1]


@register
class Joint(Schedule):
    """Every layer learns from every batch."""

    def phase(self, epoch: int, depth: int) -> int:
        return 0

    def learners(self, phase: int, depth: int) -> range:
        return range(depth)


@register
class Layerwise(Schedule):
    """Trains one layer to the end, and then the next.

    `fit(epochs=)` is still the total, and the count goes on across calls of `fit`
    and across saving. Epochs beyond the last layer's share go to the last layer.
    Each layer starts with fresh optimizer state, so a learning-rate schedule starts
    again too. Layers that have not started are not run and do not vote, and
    the logs give them the loss of an untrained layer.

    Args:
        epochs_per_layer: How long each layer learns.

    Examples:
        >>> [ff.Layerwise(2).phase(epoch, depth=3) for epoch in range(7)]
        [0, 0, 1, 1, 2, 2, 2]
    """

    def __init__(self, epochs_per_layer: int) -> None:
        self.epochs_per_layer = check_count("epochs_per_layer", epochs_per_layer)

    def phase(self, epoch: int, depth: int) -> int:
        return min(epoch // self.epochs_per_layer, depth - 1)

    def learners(self, phase: int, depth: int) -> range:
        return range(phase, phase + 1)


def get(identifier: Any) -> Schedule:
    if identifier == "layerwise":
        raise ValueError(
            "The layerwise schedule needs a length. "
            "Pass `schedule=keras_ff.Layerwise(epochs_per_layer)`."
        )
    return resolve("schedule", identifier, {"joint": Joint}, Schedule)
