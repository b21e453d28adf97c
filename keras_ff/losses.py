"""Local losses: what one layer minimises.

A local loss takes `y_true`, which is 1 for the true candidate and 0 for the others,
and `goodness`, with γ already added. Both have the shape `(samples, candidates)`.
It returns one value per sample. A new one is a function of those two, or a subclass of
`LocalLoss` or `PairLoss` with one method.
"""

import copy
from collections.abc import Callable
from typing import Any

import keras
from keras import ops

from keras_ff.backend import Tensor
from keras_ff.utils.arguments import Configurable, check_number, register, resolve

# The log-odds that an open threshold leaves below it. Goodness cannot fall below 0, so with less
# the negatives would have no room.
_ROOM = 10.0


class LocalLoss(Configurable, keras.losses.Loss):
    """The base of all local losses. Implement `call(y_true, goodness)`."""

    def __call__(self, y_true: Any, goodness: Any, sample_weight: Any = None) -> Tensor:
        # Keras would take a nested list for a structure of several tensors.
        y_true, goodness = ops.convert_to_tensor(y_true), ops.convert_to_tensor(goodness)
        return super().__call__(y_true, goodness, sample_weight)

    @property
    def logit_scale(self) -> float:
        """The log-odds that one unit of goodness stands for."""
        return 1.0


class PairLoss(LocalLoss):
    """A loss on one positive and one negative. Implement `compare`.

    With several wrong candidates, it is the mean over them.
    """

    def compare(self, positive: Tensor, negative: Tensor) -> Tensor:
        """The loss of each pair of goodness values; the shapes broadcast."""
        raise NotImplementedError

    def call(self, y_true: Tensor, goodness: Tensor) -> Tensor:
        positive = ops.sum(y_true * goodness, axis=-1, keepdims=True)
        losses = (1 - y_true) * self.compare(positive, goodness)
        return ops.sum(losses, axis=-1) / (goodness.shape[-1] - 1)


@register
class Threshold(PairLoss):
    """`softplus(α·(θ − g⁺)) + softplus(α·(g⁻ − θ))`, from Hinton (arXiv 2212.13345).

    Args:
        threshold: θ. Left out, each layer gets one that suits its goodness and its
            γ, and `model.thresholds` lists them.
        alpha: α. Hinton's is 1, which is the default beside a given threshold. Beside an open
            one, it is 10 over the layer's own share of θ, and at least 1.

    Examples:
        >>> round(float(ff.losses.Threshold(2.0)([[1, 0]], [[3.0, 3.0]])), 4)
        1.6265
    """

    def __init__(
        self, threshold: float | None = None, name: str | None = None, alpha: float | None = None
    ) -> None:
        super().__init__(name=name)
        if threshold is not None:
            threshold = check_number("threshold", threshold)
        self.threshold = threshold
        self.alpha = None if alpha is None else check_number("alpha", alpha, ends="()")

    @property
    def logit_scale(self) -> float:
        return self.alpha or 1.0

    def compare(self, positive: Tensor, negative: Tensor) -> Tensor:
        if self.threshold is None:
            raise ValueError(
                "Outside a layer or a model, `Threshold` cannot pick its threshold. "
                "Pass one, as in `Threshold(2.0)`."
            )
        short, over = self.threshold - positive, negative - self.threshold
        return ops.softplus(self.logit_scale * short) + ops.softplus(self.logit_scale * over)


@register
class Symmetric(PairLoss):
    """`softplus(α·(g⁻ − g⁺))`, from Lee and Song, SymBa (arXiv 2303.08418).

    Args:
        alpha: α. The default suits goodness of about 1, such as a mean of squares.

    Examples:
        >>> round(float(ff.losses.Symmetric(1.0)([[1, 0]], [[3.0, 2.0]])), 4)
        0.3133
    """

    def __init__(self, alpha: float = 4.0, name: str | None = None) -> None:
        super().__init__(name=name)
        self.alpha = check_number("alpha", alpha, ends="()")

    @property
    def logit_scale(self) -> float:
        return self.alpha

    def compare(self, positive: Tensor, negative: Tensor) -> Tensor:
        return ops.softplus(self.alpha * (negative - positive))


@register
class Entropy(PairLoss):
    """`r⁻·log r⁻ − r⁺·log r⁺`, with `r± = 2·g± / (g⁺ + g⁻)`.

    These are the terms of the functional entropy of each sample's own pair. It is
    our reading of the entropy objective of Lorberbom et al. (arXiv 2305.12393). It
    has no threshold, ignores the scale of goodness, and is never below −1.455162.

    Examples:
        >>> round(float(ff.losses.Entropy()([[1, 0]], [[3.0, 1.0]])), 4)
        -0.9548
    """

    def __init__(self, name: str | None = None) -> None:
        super().__init__(name=name)

    def compare(self, positive: Tensor, negative: Tensor) -> Tensor:
        # The offset keeps the logarithm finite where no unit is active.
        positive = positive + keras.config.epsilon()
        negative = negative + keras.config.epsilon()
        mean = (positive + negative) / 2
        wrong, right = negative / mean, positive / mean
        return wrong * ops.log(wrong) - right * ops.log(right)


@register
class GoodnessCrossentropy(LocalLoss):
    """`−log softmax(scale·g)` at the true candidate: the true class must outdo all others.

    Args:
        scale: The default suits goodness of about 1, such as a mean of squares.
        label_smoothing: The share of the target that is spread evenly over all candidates. It keeps
            a layer from growing ever surer of the samples that it already has right.

    Examples:
        >>> round(float(ff.losses.GoodnessCrossentropy(1.0)([[1, 0, 0]], [[2.0, 2.0, 2.0]])), 4)
        1.0986
    """

    def __init__(
        self, scale: float = 4.0, name: str | None = None, label_smoothing: float = 0.0
    ) -> None:
        super().__init__(name=name)
        self.label_smoothing = check_number("label_smoothing", label_smoothing, 0, 1)
        self.scale = check_number("scale", scale, ends="()")

    @property
    def logit_scale(self) -> float:
        return self.scale

    def call(self, y_true: Tensor, goodness: Tensor) -> Tensor:
        targets = y_true + self.label_smoothing * (1 / goodness.shape[-1] - y_true)
        return -ops.sum(targets * ops.log_softmax(self.scale * goodness), axis=-1)


@register
class FunctionLoss(LocalLoss):
    """The local loss that `loss=function` stands for."""

    def __init__(
        self, function: Callable[[Tensor, Tensor], Tensor], name: str | None = None
    ) -> None:
        super().__init__(name=name)
        self.function = resolve("function", function, {})

    def call(self, y_true: Tensor, goodness: Tensor) -> Tensor:
        return self.function(y_true, goodness)


def with_threshold(loss: LocalLoss, own: float, gamma: float = 0) -> LocalLoss:
    """Fills in an open `Threshold` from a layer's own share of θ, and the share of its γ."""
    if isinstance(loss, Threshold) and loss.threshold is None:
        loss = copy.copy(loss)
        loss.threshold, loss.alpha = float(own + gamma), loss.alpha or max(_ROOM / own, 1.0)
    return loss


def get(identifier: Any) -> LocalLoss | None:
    """Returns the loss for a name, a config, a function or a loss.

    `None` and `"auto"` give `None`, which leaves the choice to the layer.
    """
    if identifier is None or identifier == "auto":
        return None
    names = {
        "threshold": Threshold,
        "symmetric": Symmetric,
        "entropy": Entropy,
        "goodness_crossentropy": GoodnessCrossentropy,
    }
    error = ValueError(
        "An FF layer learns from its goodness, not from predictions, so it needs a "
        f"local loss: 'auto', {', '.join(map(repr, names))}, an object from "
        "`keras_ff.losses`, or a function of `(y_true, goodness)`. "
        f"Received: loss={identifier!r}"
    )
    try:
        loss = resolve("loss", identifier, names)
    except ValueError:
        raise error from None
    if isinstance(loss, LocalLoss):
        return loss
    home = getattr(loss, "__module__", "").partition(".")[0]
    if home == "keras" or isinstance(loss, keras.losses.Loss):
        raise error
    return FunctionLoss(loss)
