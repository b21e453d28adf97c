"""The look that all figures share."""

import colorsys
from collections.abc import Sequence
from typing import Any

import numpy as np

# Colour-blind readers can tell the colours of each palette apart. The first is Okabe and Ito's,
# and is kept for layers. The second is Paul Tol's.
_LAYER_PALETTE = ("#0072B2", "#E69F00", "#009E73", "#CC79A7", "#56B4E9", "#D55E00")
_PALETTE = ("#332288", "#CC6677", "#999933", "#44AA99", "#882255", "#88CCEE")
# More lines than this on one axes are a tangle.
_MOST_LAYERS = 6


def layer_name(index: int) -> str:
    return f"layer {index + 1}"


def _layer_index(name: str) -> int:
    return int(name.removeprefix("layer ")) - 1 if name.startswith("layer ") else -1


def layer_colour(name: str) -> Any:
    """The colour that a name such as `"layer 2"` has in every figure. Other names are black."""
    if (index := _layer_index(name)) < 0:
        return "black"
    if index < len(_LAYER_PALETTE):
        return _LAYER_PALETTE[index]
    return colorsys.hsv_to_rgb(index * 0.381966 % 1, 0.75, 0.55 + 0.15 * (index % 3))


def colours(count: int) -> list[Any]:
    """Colours for things that are not layers."""
    if count <= len(_PALETTE):
        return list(_PALETTE[:count])
    from matplotlib import colormaps

    return list(colormaps["viridis"](np.linspace(0, 0.9, count)))


def get_axes(axes: Any, count: int = 1, size: tuple[float, float] = (6.4, 4)) -> Any:
    """The given axes, or `count` new ones side by side. `size` is that of a single one."""
    if axes is not None:
        return axes
    from matplotlib import pyplot

    size = size if count == 1 else (4.2 * count, 3.8)
    return pyplot.subplots(1, count, figsize=size, layout="constrained")[1]


def grid(figure: Any, rows: Sequence[int]) -> list[Any]:
    """Axes for rows of so many panels. Fixed margins draw twice as fast as a layout engine."""
    width, height = figure.get_size_inches()
    axes = []
    for row, count in enumerate(rows):
        wide, high = width / count, height / len(rows)
        for column in range(count):
            box = column * wide + 0.85, height - (row + 1) * high + 0.55, wide - 1, high - 0.95
            axes.append(ax := figure.add_axes(np.divide(box, [width, height] * 2)))
            # Making ticks, and measuring them to place a label, is half of a drawing's time.
            ax.locator_params(nbins=5)
            ax.xaxis.set_label_coords(0.5, -0.3 / box[3])
    return axes


def literal(text: object) -> str:
    """Keeps matplotlib from reading dollar signs as a formula, or `_name` as a hidden label."""
    text = str(text).replace("$", r"\$")
    return f" {text}" if text.startswith("_") else text


def line(ax: Any, x: Any, y: Any, look: str, colour: Any, label: Any = None, **more: Any) -> None:
    """Draws a series of counted steps or epochs, passing over its gaps."""
    known = np.flatnonzero(~np.isnan(y))
    shown = known[thinned(len(known))]
    marker = "." if len(shown) < 5 else None
    ax.plot(
        np.take(x, shown), np.take(y, shown), look, color=colour, label=label, marker=marker, **more
    )
    whole_ticks(ax)


def explain_lines(ax: Any, solid: str, dashed: str) -> None:
    ax.plot([], [], "-", color="0.4", label=solid)
    ax.plot([], [], "--", color="0.4", label=dashed)


def finish(
    ax: Any, x_label: str, y_label: str, legend: bool = True, title: str = "", place: str = "best"
) -> Any:
    ax.set(xlabel=x_label, ylabel=y_label)
    # A fixed `y` spares matplotlib a search for the title's place.
    ax.set_title(title, fontsize="medium", fontweight="bold", y=1)
    ax.spines[["top", "right"]].set_visible(False)
    if legend and (entries := len(ax.get_legend_handles_labels()[1])):
        ax.legend(
            loc=place, fontsize="small", framealpha=0.8, edgecolor="none", ncols=1 + entries // 9
        )
    return ax


def note(ax: Any, text: str) -> None:
    """Says why a panel is empty."""
    ax.text(0.5, 0.5, text, ha="center", va="center", color="0.4", transform=ax.transAxes)
    ax.set(xticks=[], yticks=[])


def whole_ticks(ax: Any) -> None:
    """Keeps ticks off fractions of a batch or an epoch."""
    from matplotlib.ticker import MaxNLocator

    ax.xaxis.set_major_locator(MaxNLocator(6, integer=True, steps=[1, 2, 5, 10], min_n_ticks=1))


def thinned(count: int, most: int = 500) -> np.ndarray:
    """At most `most` positions from first to last, so that long runs draw as fast as short."""
    return np.linspace(0, count - 1, min(count, most)).round().astype(int)


def few_layers(names: Sequence[str]) -> list[str]:
    """As many layers as one axes can show, spread from the first to the last."""
    names = sorted(names, key=_layer_index)
    return [names[index] for index in thinned(len(names), _MOST_LAYERS)]
