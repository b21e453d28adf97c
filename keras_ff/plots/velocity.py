"""The figure of how an optimizer's velocity builds up and settles."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from keras_ff import ewa
from keras_ff.plots import style

#: The velocity has built up after this many windows of `1 / (1−β)` steps.
BUILD_UP_WINDOWS = 4
STEADINESS_GROUPS = 5
_MOST_POINTS = 30


def momentum(history: Mapping[str, Any], axes: Any = None) -> Any:
    """Draws a `MomentumPlot.history` on up to four axes.

    They show the velocity building up, the velocity over the whole run, its dependence on how
    steady the gradient is, and its alignment with each new gradient.
    """
    axes = style.get_axes(axes, 4)
    named = list(history["velocity"])
    layers = style.few_layers([name for name in named if name != "other weights"] or named)
    panels = _build_up, _whole_run, _steadiness, _alignment
    for ax, panel in zip(np.ravel(axes), panels, strict=False):
        panel(ax, history, layers)
    return axes


def window_of(beta: float) -> float:
    """`1 / (1−β)`. Dry and turbulent drag have no β, and are followed as if it were 0.9."""
    return ewa.window(0.9 if np.isnan(beta) else beta)


def _build_up(ax: Any, history: Mapping[str, Any], layers: list[str]) -> None:
    beta, updates = history["beta"][-1], np.array(history["updates"])
    window = window_of(beta)
    end, title = round(BUILD_UP_WINDOWS * window), "Velocity builds up"
    for layer in layers:
        speed, terminal = (np.array(history[k][layer]) for k in ("velocity", "terminal_velocity"))
        early = np.flatnonzero((updates <= end) & (terminal > 0) & np.isfinite(terminal))
        if len(early):
            # An optimizer may have started more than once. Its last start is shown.
            early = early[np.flatnonzero(np.diff(updates[early], prepend=np.inf) <= 0)[-1] :]
            share = speed[early] / terminal[early]
            style.line(ax, updates[early], share, "-", style.layer_colour(layer), layer)
    if not ax.lines:
        style.note(ax, "No build-up to a terminal velocity was seen.")
    else:
        ax.axhline(1, color="0.8", linewidth=0.8, zorder=0)
        if not np.isnan(beta):
            steps = np.arange(end + 1)
            ax.plot(steps, 1 - beta**steps, "k--", label="a constant gradient: 1 − βᵗ")
            ax.axvline(window, color="0.8", linewidth=0.8, zorder=0)
            title += f" over about 1/(1−β) = {window:.3g} steps"
        ax.set(xlim=(0, end), ylim=(0, None))
    style.finish(ax, "steps since the optimizer started", "share of terminal velocity", title=title)


def _whole_run(ax: Any, history: Mapping[str, Any], layers: list[str]) -> None:
    for layer in layers:
        colour = style.layer_colour(layer)
        for name, look in {"velocity": "-", "terminal_velocity": "--"}.items():
            style.line(ax, *_evenly(history, history[name][layer]), look, colour)
    style.explain_lines(ax, solid="measured", dashed="terminal, for the mean gradient")
    if any((line.get_ydata() > 0).any() for line in ax.lines):
        ax.set_yscale("log", nonpositive="mask")
        ax.margins(y=0.25)
    style.finish(
        ax,
        "step",
        "length of the velocity",
        title="Velocity and terminal velocity over the whole run",
    )


def _steadiness(ax: Any, history: Mapping[str, Any], layers: list[str]) -> None:
    sums = history.get("steadiness", {"weights": [0]})
    weights = np.array(sums["weights"])
    if weights.any():
        seen = np.flatnonzero(weights)
        middles = (seen + 0.5) / STEADINESS_GROUPS
        full = np.take(sums["full"], seen)
        measured, predicted = (np.take(sums[k], seen) / full for k in ("measured", "predicted"))
        colour, width = style.colours(1)[0], 0.9 / STEADINESS_GROUPS
        ax.bar(middles, measured, width, color=colour, alpha=0.5, label="measured")
        ax.plot(middles, predicted, "kD", label="terminal, for the mean gradient")
        for middle, share in zip(middles, weights[seen] / weights.sum(), strict=True):
            label = f"{share:.0%} of weights" if share >= 0.01 else "under 1%"
            ax.text(middle, 0.02, label, ha="center", fontsize="x-small")
        ax.set(xlim=(0, 1), ylim=(0, max(1.05, 1.05 * measured.max())))
    else:
        style.note(ax, "No terminal velocity has been reached.")
    x_label = "steadiness of a weight's gradient (0: pure noise, 1: constant)"
    title = "Steady gradients add up, and noisy ones cancel"
    style.finish(ax, x_label, "share of full speed", title=title, place="upper left")


def _alignment(ax: Any, history: Mapping[str, Any], layers: list[str]) -> None:
    for layer in layers:
        points = _evenly(history, history["alignment"][layer])
        style.line(ax, *points, "-", style.layer_colour(layer), layer)
    ax.axhline(0, color="0.8", linewidth=0.8, zorder=0)
    ax.set_ylim(-1.05, 1.05)
    title = "Does a new gradient push on (1) or brake (−1)?"
    style.finish(ax, "step", "cosine with the velocity", title=title)


def _evenly(history: Mapping[str, Any], values: Any) -> tuple[np.ndarray, np.ndarray]:
    """Steps and values, averaged over equal stretches of the run so that lines do not tangle."""
    steps, known = np.array(history["step"]), np.isfinite(values)
    stretch = ((steps - steps[0]) * _MOST_POINTS // (np.ptp(steps) + 1))[known]
    counts = np.bincount(stretch)
    sums = (np.bincount(stretch, np.asarray(part)[known]) for part in (steps, values))
    steps, means = (total[counts > 0] / counts[counts > 0] for total in sums)
    return steps, means
