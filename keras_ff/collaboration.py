"""Layer collaboration: each layer is trained on its goodness plus γ."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from keras import ops

from keras_ff.backend import Tensor
from keras_ff.utils.arguments import Configurable, check_choice, register, resolve

MODES = ("none", "previous", "all")
NO_PROJECTIONS = (
    "`heads_only` needs learned heads. Use a `SinglePassClassifier` with head='projection', or "
    "leave it out."
)


@register
class Collaboration(Configurable):
    """Says which other layers' goodness each layer adds to its own.

    From Lorberbom et al., "Layer Collaboration in the Forward-Forward Algorithm"
    (arXiv 2305.12393). No gradient passes through γ.

    Args:
        mode: `"none"` for `γ_i = 0`, `"previous"` for `γ_i = Σ_{t<i} g_t`, or
            `"all"` for `γ_i = Σ_{t≠i} g_t`.
        rescale: For layers that measure goodness differently. Converts each `g_t` to layer `i`'s
            scale first, as `g_t · s_i / s_t`, where `s` is a layer's `goodness_scale`. The vote
            then adds goodness on the first layer's scale.
        heads_only: For a deep `SinglePassClassifier`. Only the projections that vote learn with γ.
            The layers learn without it, each through a second projection, so that they still give
            good features to the layers above.

    Examples:
        >>> gamma = ff.Collaboration("all").gamma([[[1.0], [2.0], [4.0]]])
        >>> keras.ops.convert_to_numpy(gamma).ravel().tolist()
        [6.0, 5.0, 3.0]
    """

    def __init__(self, mode: str, rescale: bool = False, heads_only: bool = False) -> None:
        self.mode = check_choice("collaboration", mode, MODES)
        self.rescale = rescale
        self.heads_only = heads_only

    def rates(self, scales: Sequence[float]) -> np.ndarray:
        """The matrix whose entry `[i, t]` converts `g_t` to layer `i`'s scale."""
        return np.divide.outer(scales, scales) if self.rescale else np.ones((len(scales),) * 2)

    def shares(self, scales: Sequence[float]) -> np.ndarray:
        """The matrix whose entry `[i, t]` is the weight of `g_t` in `γ_i`."""
        earlier = np.tri(len(scales), k=-1)
        by_mode = {"none": 0 * earlier, "previous": earlier, "all": earlier + earlier.T}
        return by_mode[self.mode] * self.rates(scales)

    def gamma(
        self, goodness: Tensor, scales: Sequence[float] | None = None, span: range | None = None
    ) -> Tensor:
        """γ for goodness of shape `(samples, layers, candidates)`, of all layers or of a `span`."""
        goodness = ops.stop_gradient(ops.convert_to_tensor(goodness))
        known = goodness.shape[1]
        span = span or range(known)
        shares = self.shares(scales or [1.0] * known)[span.start : span.stop, :known]
        if not shares.any():
            return ops.zeros_like(goodness[:, : len(span)])
        shares = shares.reshape(shares.shape + (1,) * (len(goodness.shape) - 2))
        return ops.sum(goodness[:, None] * ops.convert_to_tensor(shares, goodness.dtype), axis=2)


def get(identifier: Any) -> Collaboration:
    if isinstance(identifier, dict | Collaboration):
        return resolve("collaboration", identifier, {}, Collaboration)
    return Collaboration(identifier)
