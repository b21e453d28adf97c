"""The numbers that the callbacks record and the plots draw."""

from itertools import combinations
from typing import Any

import numpy as np

from keras_ff import entropy, ewa
from keras_ff.utils.labels import class_numbers
from keras_ff.utils.tensors import to_numpy

# Beyond this, all subsets are too many to draw.
_MOST_LAYERS_FOR_ALL_SUBSETS = 4


def averages(values: Any, beta: float) -> dict[str, np.ndarray]:
    """The `"raw"` and the `"corrected"` average of a series, passing over NaN and infinity."""
    values = np.array(values, "float64")
    finite = np.isfinite(values)
    found = {kind: np.full(len(values), np.nan) for kind in ("raw", "corrected")}
    for kind, average in found.items():
        average[finite] = ewa.smooth(values[finite], beta, bias_correction=kind == "corrected")
    return found


def entropies(goodness: Any, labels: Any) -> dict[str, list[float]]:
    """The entropy of the goodness of positives, of negatives, and of both together.

    For each of those kinds, `entropy_{kind}` lists each layer and then the network, and
    `relative_{kind}` lists the same divided by the mean goodness. `split_{kind}` lists the two
    parts of the network's entropy: between the layers, and within them.
    """
    found = {}
    for kind, h in entropy.split_goodness(goodness, labels).items():
        parts = entropy.decompose(h)
        values = np.append(parts.by_layer, parts.total)
        means = np.append(h.mean(axis=(0, 2)), h.mean())
        found[f"entropy_{kind}"] = values.tolist()
        found[f"relative_{kind}"] = (values / np.where(means > 0, means, 1)).tolist()
        found[f"split_{kind}"] = [parts.between, parts.within]
    return found


def subset_errors(goodness: Any, labels: Any, minimize_goodness: bool = False) -> dict[str, float]:
    """The error in percent when only some layers vote, by names such as `"1+3"`.

    With up to four layers, every subset votes. With more, each layer votes alone, and so do the
    first two, the first three, and so on.

    Examples:
        >>> ff.measures.subset_errors([[[2, 1], [0, 3]]], labels=[0])
        {'1': 0.0, '2': 100.0, '1+2': 100.0}
    """
    goodness = to_numpy(goodness).astype("float64") * (-1 if minimize_goodness else 1)
    _, depth, classes = goodness.shape
    labels = class_numbers(labels, classes)
    sizes = range(1, depth + 1)
    if depth <= _MOST_LAYERS_FOR_ALL_SUBSETS:
        subsets = [subset for n in sizes for subset in combinations(sizes, n)]
        named = {"+".join(map(str, subset)): subset for subset in subsets}
    else:
        named = {str(n): (n,) for n in sizes}
        named |= {f"1–{n}": tuple(sizes[:n]) for n in sizes[1:]}
    votes = {
        name: goodness[:, np.subtract(subset, 1)].sum(axis=1) for name, subset in named.items()
    }
    return {
        name: 100 * float((vote.argmax(axis=1) != labels).mean()) for name, vote in votes.items()
    }
