"""The figure of a series and its exponentially weighted averages."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from keras_ff import measures
from keras_ff.plots import style
from keras_ff.utils.arguments import check_beta
from keras_ff.utils.tensors import to_numpy

_MOST_POINTS = 1000


def ewa(
    values: Any,
    beta: float | Sequence[float] = 0.9,
    steps: Any = None,
    name: str = "value",
    steps_per_value: int = 1,
    ax: Any = None,
    each: str = "step",
) -> Any:
    """Draws values with their raw and their bias-corrected average at each β.

    A long series is drawn as a band from its lowest to its highest values, so no spike is lost.

    Args:
        values: The series.
        beta: The share of the average that each step keeps, or a list of several such shares.
        steps: The position of each value. By default they are 1, 2, 3, …
        name: What the values are.
        steps_per_value: The number of steps that each value is the mean of.
        ax: The matplotlib axes to draw on.
        each: What one value stands for, such as `"day"`.
    """
    ax, values = style.get_axes(ax), to_numpy(values).astype("float64")
    steps = np.arange(1, len(values) + 1) if steps is None else to_numpy(steps)
    shown = style.thinned(len(values), _MOST_POINTS)
    grey = {"color": "0.75", "linewidth": 0.8, "label": f"each {style.literal(each)}"}
    if steps_per_value > 1:
        grey["label"] = f"mean of {steps_per_value} steps"
    if len(values) <= _MOST_POINTS:
        ax.plot(steps, values, marker="." if len(values) < 50 else None, **grey)
    else:
        low, high = (extreme.reduceat(values, shown) for extreme in (np.fmin, np.fmax))
        ax.fill_between(steps[shown], low, high, **grey)
    betas = check_betas(beta)
    for kept, colour in zip(betas, style.colours(len(betas)), strict=True):
        for kind, average in measures.averages(values, kept**steps_per_value).items():
            line = "--" if kind == "raw" else "-"
            ax.plot(steps[shown], average[shown], line, color=colour, label=f"β = {kept:g}, {kind}")
    style.whole_ticks(ax)
    title = "Exponentially weighted averages, raw and bias-corrected"
    return style.finish(ax, "step", style.literal(name), title=title)


def check_betas(beta: float | Sequence[float]) -> list[float]:
    return [check_beta(each) for each in np.ravel(beta).tolist() or [None]]
