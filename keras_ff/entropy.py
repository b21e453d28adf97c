"""Functional entropy, `Ent(h) = E[h · log(h / E h)]`, of non-negative values.

Lorberbom et al. (arXiv 2305.12393) use it to measure how much a network's goodness
tells its inputs and its layers apart.
"""

from typing import Any, NamedTuple

import numpy as np

from keras_ff.utils.labels import class_numbers
from keras_ff.utils.tensors import to_numpy

Axis = int | tuple[int, ...] | None


class Decomposition(NamedTuple):
    """`total = between + within`, where `within` is the mean of `by_layer`."""

    total: float
    #: The entropy of the layers' mean goodness.
    between: float
    within: float
    #: Each layer's entropy over the samples.
    by_layer: np.ndarray


def functional_entropy(h: Any, axis: Axis = None) -> Any:
    """`Ent(h)` over `axis`, or over all values, with `0·log 0 = 0`.

    It is 0 for a constant, and `Ent(c·h) = c·Ent(h)`.

    Examples:
        >>> round(float(ff.entropy.functional_entropy([1, 3])), 6)
        0.261624
    """
    h = _checked(h)
    return h.mean(axis) * kl_divergence(h, axis)


def kl_divergence(h: Any, axis: Axis = None) -> Any:
    """`Ent(h) / E h`, which ignores scale. It is 0 where all values are 0.

    This is `KL(q ‖ p)`, where `p` is uniform and `q = p·h / E h`.

    Examples:
        >>> round(float(ff.entropy.kl_divergence([0, 5])), 6)  # log 2
        0.693147
    """
    from scipy.special import kl_div

    h = _checked(h)
    mean = h.mean(axis, keepdims=True)
    ratio = np.divide(h, mean, out=np.ones_like(h), where=mean > 0)
    # The terms `r·log r − r + 1` have the same mean as `r·log r`, and do not cancel.
    return np.maximum(kl_div(ratio, 1.0).mean(axis), 0)


def decompose(h: Any) -> Decomposition:
    """Splits the entropy of goodness into its parts between and within layers.

    Args:
        h: Goodness of shape `(samples, layers)`, or `(samples, layers, candidates)`,
            where each candidate counts as a sample.

    Examples:
        >>> parts = ff.entropy.decompose([[1, 3], [1, 3]])
        >>> round(parts.between, 6), parts.within
        (0.261624, 0.0)
    """
    h = _checked(h)
    if h.ndim not in (2, 3):
        raise ValueError(
            "`h` must have the shape (samples, layers) or (samples, layers, candidates). "
            f"Received: shape {h.shape}"
        )
    samples = (0, *range(2, h.ndim))
    by_layer = functional_entropy(h, samples)
    between = float(functional_entropy(h.mean(samples)))
    return Decomposition(float(functional_entropy(h)), between, float(by_layer.mean()), by_layer)


def split_goodness(goodness: Any, labels: Any) -> dict[str, np.ndarray]:
    """Sorts the output of `predict_goodness` into positives and negatives.

    Returns `(samples, layers, candidates)` arrays, each fit for `decompose`:
    `"positive"` holds the true label's goodness and `"negative"` every wrong label's.
    `"both"` holds the two in equal parts, as training does.

    Examples:
        >>> ff.entropy.split_goodness([[[1, 2, 3]]], labels=[1])["both"].tolist()
        [[[2.0, 2.0, 1.0, 3.0]]]
    """
    goodness = _checked(goodness)
    classes = goodness.shape[-1]
    labels = class_numbers(labels, classes)
    if goodness.ndim != 3 or len(labels) != len(goodness):
        raise ValueError(
            "`goodness` must have the shape (samples, layers, classes), with one label per "
            f"sample. Received: shape {goodness.shape} and {len(labels)} labels"
        )
    true_first = np.argsort(np.arange(classes) != labels[:, None], axis=1, kind="stable")
    ordered = np.take_along_axis(goodness, true_first[:, None], axis=2)
    positive, negative = ordered[..., :1], ordered[..., 1:]
    both = np.concatenate([positive.repeat(classes - 1, axis=2), negative], axis=2)
    return {"positive": positive, "negative": negative, "both": both}


def _checked(h: Any) -> np.ndarray:
    h = np.asarray(to_numpy(h), "float64")
    if h.size == 0 or not (np.isfinite(h) & (h >= 0)).all():
        raise ValueError(
            "Functional entropy needs at least one value, and none that is negative, NaN "
            "or infinite. Pass goodness, or square the values first."
        )
    return h
