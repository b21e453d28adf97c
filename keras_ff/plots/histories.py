"""Figures of how a model changes from epoch to epoch, drawn from a callback's `history`."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from keras_ff.plots import style

_KINDS = {"positive": "-", "negative": "--"}
_TITLES = {
    "loss": "Loss",
    "accuracy": "Accuracy",
    "loss_by_layer": "Loss of each layer",
    "learning_rate": "Learning rate",
}


def curve_groups(history: Mapping[str, Any]) -> dict[str, dict[str, Any]]:
    """The series of a `CurvesPlot.history` by what they measure, with the loss first."""
    groups: dict[str, dict[str, Any]] = {}
    for name, values in history.items():
        group, _, part = name.rpartition("/")
        if group and group != "loss_by_layer_validation":
            groups.setdefault(group, {})[part] = values
    return {name: groups[name] for name in [*_TITLES, *groups] if name in groups}


def curves(history: Mapping[str, Any], axes: Any = None) -> Any:
    """Draws a `CurvesPlot.history`, with one axes for each quantity that was logged."""
    groups = curve_groups(history)
    axes = style.get_axes(axes, len(groups))
    for ax, (group, parts) in zip(np.ravel(axes), groups.items(), strict=False):
        shown = style.few_layers(list(parts))
        for part, colour in zip(shown, style.colours(len(shown)), strict=True):
            if group == "loss_by_layer" or part == "effective":
                colour = style.layer_colour(part)
            style.line(ax, history["epoch"], parts[part], "-", colour, part)
        title = style.literal(_TITLES.get(group, group))
        style.finish(ax, "epoch", "", shown != ["effective"], title)
    return axes


def entropy(history: Mapping[str, Any], axes: Any = None) -> Any:
    """Draws an `EntropyPlot.history` on two axes: the entropy, and the entropy over the mean."""
    axes = style.get_axes(axes, 2)
    for ax, quantity in zip(axes, ("entropy", "relative"), strict=True):
        for kind, look in _KINDS.items():
            labelled = (quantity, kind) == ("entropy", "positive")
            _by_layer(ax, history, f"{quantity}_{kind}", look, "network", labelled)
    style.explain_lines(axes[1], solid="positives", dashed="negatives")
    style.finish(axes[0], "epoch", "entropy of goodness, Ent(g)", title="How uneven goodness is")
    style.finish(axes[1], "epoch", "Ent(g) / mean of g", title="The same, whatever its scale")
    return axes


def entropy_comparison(histories: Mapping[str, Mapping[str, Any]], axes: Any = None) -> Any:
    """Draws the network's entropy in several runs, side by side and on one scale.

    Args:
        histories: The `EntropyPlot.history` of each run, by the name to show above it.
        axes: One matplotlib axes per run.
    """
    if not histories or not all(histories.values()):
        raise ValueError("Pass `{name: plot.history}` for `EntropyPlot`s that have been trained.")
    axes = style.get_axes(axes, len(histories))
    panels, highest = np.ravel(axes), 0.0
    for ax, (name, history) in zip(panels, histories.items(), strict=True):
        for (kind, look), colour in zip(_KINDS.items(), style.colours(2), strict=True):
            values = [row[-1] for row in history[f"entropy_{kind}"]]
            label = f"{kind}s, ending at {values[-1]:.3g}"
            style.line(ax, history["epoch"], values, look, colour, label, linewidth=2)
            highest = max(highest, *values)
        style.finish(ax, "epoch", "entropy of the network's goodness", title=style.literal(name))
    for ax in panels:
        ax.set_ylim(0, 1.08 * highest or 1)
    return axes


def layer_accuracy(history: Mapping[str, Any], ax: Any = None) -> Any:
    """Draws each layer's own accuracy beside that of the vote, from an `EntropyPlot.history`."""
    ax = style.get_axes(ax)
    _by_layer(ax, history, "accuracy", "-", "vote", labelled=True)
    return style.finish(
        ax, "epoch", "accuracy on the probe", title="Each layer alone, and the vote"
    )


def _by_layer(
    ax: Any, history: Mapping[str, Any], key: str, look: str, whole: str, labelled: bool
) -> None:
    *layers, last = np.transpose(history[key])
    columns = {style.layer_name(index): column for index, column in enumerate(layers)}
    columns = {name: columns[name] for name in style.few_layers(list(columns))} | {whole: last}
    for name, column in columns.items():
        label = name if labelled else None
        style.line(ax, history["epoch"], column, look, style.layer_colour(name), label)
