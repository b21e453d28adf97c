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


def subset_errors(
    goodness: Any, labels: Any, minimize_goodness: bool = False, model: Any = None
) -> dict[str, float]:
    """The error in percent when only some layers vote, by names such as `"1+3"`.

    With up to four layers, every subset votes. With more, each layer votes alone, and so do the
    first two, the first three, and so on, and the model's own voters.

    Args:
        goodness: The output of `predict_goodness`.
        labels: The true labels.
        minimize_goodness: Whether the lowest goodness wins. A `model` knows this itself.
        model: The model that gave this goodness. The layers then count as in its vote, which may
            weigh them or add logarithms. Without it, their goodness is simply added.

    Examples:
        >>> ff.measures.subset_errors([[[2, 1], [0, 3]]], labels=[0])
        {'1': 0.0, '2': 100.0, '1+2': 100.0}
    """
    votes = to_numpy(goodness).astype("float64")
    _, depth, classes = votes.shape
    labels, layers = class_numbers(labels, classes), tuple(range(depth))
    if depth <= _MOST_LAYERS_FOR_ALL_SUBSETS:
        subsets = [subset for n in layers for subset in combinations(layers, n + 1)]
    else:
        subsets = [(n,) for n in layers] + [layers[: n + 1] for n in layers[1:]]
    if model is not None:
        rates = model.collaboration.rates(model.objective.scales())[0]
        votes = to_numpy(model.objective.votes(votes.astype("float32"))) * rates[:, None]
        minimize_goodness, subsets = model.minimize_goodness, [*subsets, model.voters]
    choose = np.argmin if minimize_goodness else np.argmax
    chosen = {_name(subset, depth): choose(votes[:, subset].sum(axis=1), 1) for subset in subsets}
    return {name: 100 * float((each != labels).mean()) for name, each in chosen.items()}


def _name(subset: tuple[int, ...], depth: int) -> str:
    if depth > _MOST_LAYERS_FOR_ALL_SUBSETS and 1 < len(subset) == subset[-1] - subset[0] + 1:
        return f"{subset[0] + 1}–{subset[-1] + 1}"
    return "+".join(str(index + 1) for index in subset)
