"""Negatives: the wrong labels that a classifier learns to reject."""

from collections.abc import Callable
from typing import Any

import keras
from keras import ops

from keras_ff.backend import Tensor
from keras_ff.utils.arguments import Configurable, check_choice, check_number, register, resolve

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

    def _masked(self, labels: Tensor, beliefs: Beliefs) -> Tensor:
        # The logits are made finite, so that the mask always wins.
        logits = ops.clip(ops.nan_to_num(self.logits(labels, beliefs)), -1e30, 1e30)
        return ops.where(labels > 0, -float("inf"), logits)

    def chances(self, labels: Tensor, beliefs: Beliefs) -> Tensor:
        """The probability with which `draw` gives each label."""
        return ops.softmax(self._masked(labels, beliefs))

    def draw(self, labels: Tensor, beliefs: Beliefs, seed: keras.random.SeedGenerator) -> Tensor:
        """One wrong label per sample, one-hot. It is never the true label."""
        logits = self._masked(labels, beliefs)
        uniform = keras.random.uniform(ops.shape(labels), 1e-7, 1 - 1e-7, seed=seed)
        noisy = logits - ops.log(-ops.log(uniform))  # The Gumbel-max trick.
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
            costs no matrix product. Where every layer gets the label, each asks itself.
            `"readout"` asks the softmax read-out, as Hinton does.
        random_share: The share of negatives that are drawn at random instead, so that later
            layers also learn to reject the labels that the first finds easy.
    """

    def __init__(self, source: str = "first_layer", random_share: float = 0.0) -> None:
        self.random_share = check_number("random_share", random_share, high=1)
        self.source = check_choice("source", source, ("first_layer", "readout"))

    def logits(self, labels: Tensor, beliefs: Beliefs) -> Tensor:
        logits = beliefs(self.source)
        if not self.random_share:
            return logits
        hard = (1 - self.random_share) * ops.softmax(ops.where(labels > 0, -1e30, logits))
        return ops.log(hard + self.random_share / (labels.shape[-1] - 1))


def get(identifier: Any) -> Negatives:
    names = {"random": RandomNegatives, "hard": HardNegatives}
    return resolve("negatives", identifier, names, Negatives)
