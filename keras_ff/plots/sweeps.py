"""Figures of the output of `predict_goodness`."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from keras_ff import measures
from keras_ff.entropy import split_goodness
from keras_ff.plots import style


def goodness_histogram(
    goodness: Any,
    labels: Any,
    layer: int | None = None,
    ax: Any = None,
    minimize_goodness: bool = False,
    lead: bool = True,
) -> Any:
    """Draws the goodness of true labels (positives) against that of wrong ones (negatives).

    Some samples excite a layer more than others under any label, so raw goodness overlaps even
    when the layer is always right. Each label is therefore drawn at its lead over the best other
    label of the same sample: whatever lies to the right of zero wins.

    Args:
        goodness: The output of `predict_goodness`.
        labels: The true labels.
        layer: The position of a layer, from 0. By default the sum of all layers is drawn.
        ax: The matplotlib axes to draw on.
        minimize_goodness: Whether the lowest goodness wins.
        lead: Pass `False` to draw the raw goodness, which is what a threshold acts on.
    """
    ax, kinds = style.get_axes(ax), split_goodness(goodness, labels)
    values = np.concatenate([kinds["positive"], kinds["negative"]], axis=2)
    name = "all layers" if layer is None else style.layer_name(range(values.shape[1])[layer])
    values = values.sum(axis=1) if layer is None else values[:, layer]
    scores = -values if minimize_goodness else values
    second, best = np.sort(scores, axis=1)[:, -2:, None].transpose(1, 0, 2)
    leads = scores - np.where(scores == best, second, best)
    if lead:
        values = leads
        ax.axvline(0, color="black", linewidth=0.8)
    edges = np.histogram_bin_edges(values, 40)
    if lead:
        # With zero on an edge, no bar holds both winners and losers.
        width = edges[1] - edges[0]
        edges = width * np.arange(edges[0] // width, edges[-1] // width + 2)
    parts = {"positives": values[:, :1], "negatives": values[:, 1:]}
    for (label, part), colour in zip(parts.items(), (style.layer_colour(name), "0.6"), strict=True):
        shares = np.histogram(part, edges)[0] / part.size
        ax.stairs(shares, edges, fill=True, alpha=0.65, color=colour, label=label)
    title = f"{name.capitalize()}: positives win {(leads[:, 0] > 0).mean():.0%}"
    x_label = "lead in goodness over the best rival" if lead else "goodness"
    return style.finish(ax, x_label, "share", title=title)


def layer_subsets(
    goodness: Any, labels: Any, ax: Any = None, minimize_goodness: bool = False, model: Any = None
) -> Any:
    """Draws the error when only some layers vote, from the output of `predict_goodness`.

    Pass the `model` too, so that the layers count as in its own vote. Without it, their goodness
    is simply added, and the title says so.
    """
    ax = subset_errors({"": measures.subset_errors(goodness, labels, minimize_goodness, model)}, ax)
    if model is None:
        ax.title.set_text("The error of a plain sum of some layers")
    return ax


def subset_errors(errors: Mapping[str, Mapping[str, float]], ax: Any = None) -> Any:
    """Draws `keras_ff.measures.subset_errors` of several models, by name, side by side."""
    ax = style.get_axes(ax)
    subsets = list(dict.fromkeys(subset for each in errors.values() for subset in each))
    width, colours = 0.8 / len(errors), style.colours(len(errors))
    for index, (name, by_subset) in enumerate(errors.items()):
        positions = np.arange(len(subsets)) + width * (index - (len(errors) - 1) / 2)
        heights = [by_subset.get(subset, np.nan) for subset in subsets]
        bars = ax.bar(positions, heights, width, color=colours[index], label=style.literal(name))
        ax.bar_label(bars, fmt="%.1f", fontsize="x-small")
    ax.set_xticks(range(len(subsets)), subsets, rotation=45 if len(subsets) > 8 else 0)
    ax.margins(y=0.2)
    title = "The error when only some layers vote"
    return style.finish(ax, "voting layers", "error, %", any(errors), title)
