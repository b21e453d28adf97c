"""Negatives: the wrong labels that a classifier learns to reject."""

from collections.abc import Callable
from typing import Any

import keras
from keras import ops

from keras_ff.backend import Tensor
from keras_ff.utils.arguments import Configurable, check_choice, register, resolve

Beliefs = Callable[[str], Tensor]


class Negatives(Configurable):
    """The base of all ways to choose wrong labels. Implement `logits`."""

    def logits(self, labels: Tensor, beliefs: Beliefs) -> Tensor:
        """The log-probability, up to a constant, of drawing each label.

        Args:
            labels: The true labels, one-hot, of shape `(samples, classes)`.
            beliefs: Computes the model's logits, in that shape, from a source that
                `HardNegatives` lists.
        """
        raise NotImplementedError

    def draw(self, labels: Tensor, beliefs: Beliefs, seed: keras.random.SeedGenerator) -> Tensor:
        """One wrong label a sample, one-hot. It is never the true label."""
        # The Gumbel-max trick, on logits made finite so that the mask always wins.
        logits = ops.clip(ops.nan_to_num(self.logits(labels, beliefs)), -1e30, 1e30)
        uniform = keras.random.uniform(ops.shape(labels), 1e-7, 1 - 1e-7, seed=seed)
        noisy = ops.where(labels > 0, -float("inf"), logits - ops.log(-ops.log(uniform)))
        return ops.one_hot(ops.argmax(noisy, axis=-1), labels.shape[-1])


@register
class RandomNegatives(Negatives):
    """Every wrong label is equally likely."""

    def logits(self, labels: Tensor, beliefs: Beliefs) -> Tensor:
        return ops.zeros_like(labels)


@register
class HardNegatives(Negatives):
    """Draws wrong labels in proportion to the model's belief in them.

    Args:
        source: `"first_layer"` asks the goodness of the first layer that sees the label, which
            costs no matrix product. `"readout"` asks the softmax read-out, as Hinton does.
    """

    def __init__(self, source: str = "first_layer") -> None:
        self.source = check_choice("source", source, ("first_layer", "readout"))

    def logits(self, labels: Tensor, beliefs: Beliefs) -> Tensor:
        return beliefs(self.source)

    def get_config(self) -> dict[str, Any]:
        return {"source": self.source}


def get(identifier: Any) -> Negatives:
    names = {"random": RandomNegatives, "hard": HardNegatives}
    return resolve("negatives", identifier, names, Negatives)
