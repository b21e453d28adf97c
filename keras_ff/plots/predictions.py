"""Figures of what a trained classifier gets wrong."""

import math
import textwrap
from collections.abc import Sequence
from typing import Any

import keras
import numpy as np

from keras_ff.plots import style, tiles
from keras_ff.utils.arguments import check_count
from keras_ff.utils.labels import class_numbers
from keras_ff.utils.tensors import to_numpy

_MOST_NUMBERED_CLASSES = 20
_MOST_TICKS = 30


def confusion_matrix(
    y: Any, predictions: Any, class_names: Sequence[Any] | None = None, ax: Any = None
) -> Any:
    """Draws how often each true class was taken for each class.

    A cell shows its count, and its shade is its share of the row.

    Args:
        y: The true labels, as class numbers or one-hot rows.
        predictions: The output of `predict`, or the predicted class numbers.
        class_names: One name per class. By default the classes are numbered.
        ax: The matplotlib axes to draw on.
    """
    from matplotlib.colors import PowerNorm

    true, chosen, _, names = _read(y, predictions, class_names)
    size = len(names)
    counts = np.bincount(true * size + chosen, minlength=size**2).reshape(size, size)
    shares = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)
    ax = style.get_axes(ax, size=(6.4, 6))
    # On a linear scale, the mistakes of a good model would all be white.
    ax.imshow(shares, cmap="Purples", norm=PowerNorm(0.5, 0, 1))
    if size <= _MOST_NUMBERED_CLASSES:
        look = {"ha": "center", "va": "center", "fontsize": "small" if size <= 12 else "xx-small"}
        for row, column in np.argwhere(counts):
            colour = "white" if shares[row, column] > 0.35 else "black"
            ax.text(column, row, counts[row, column], color=colour, **look)
    ticks = np.arange(0, size, math.ceil(size / _MOST_TICKS))
    shown = [style.literal(names[tick]) for tick in ticks]
    ax.set_xticks(ticks, shown, rotation=90 if size > 12 or max(map(len, shown)) > 3 else 0)
    ax.set_yticks(ticks, shown)
    title = f"Confusion matrix: {np.trace(counts) / len(true):.1%} of {len(true):,} are right"
    return style.finish(ax, "predicted class", "true class", False, title)


def mistakes(
    x: Any,
    y: Any,
    predictions: Any,
    class_names: Sequence[Any] | None = None,
    count: int = 12,
    ax: Any = None,
) -> Any:
    """Draws the worst mistakes: those in which the true class got the least probability.

    Images are shown as they are. Other samples are listed by row, and texts are quoted.

    Args:
        x: The inputs.
        y: Their true labels, as class numbers or one-hot rows.
        predictions: The output of `predict` for those inputs, as probabilities or logits.
        class_names: One name per class. By default the classes are numbered.
        count: The most mistakes to show.
        ax: The matplotlib axes to draw on.
    """
    true, chosen, beliefs, names = _read(y, predictions, class_names)
    # Of a model's several inputs, the first is shown.
    several = isinstance(x, dict) or (isinstance(x, list | tuple) and len(x) != len(true))
    x = to_numpy(keras.tree.flatten(x)[0] if several else x)
    if x.shape[:1] != true.shape:
        raise ValueError(f"Pass one input per label. Received {x.shape} for {len(true)} labels.")
    wrong = np.flatnonzero(true != chosen)
    order = np.argsort(beliefs[wrong, true[wrong]], kind="stable")
    worst = wrong[order[: check_count("count", count)]]
    sure = beliefs[worst, chosen[worst]]
    ax = style.get_axes(ax, size=(9, 4.6))
    title = f"The worst {len(worst)} of {len(wrong):,} mistakes in {len(true):,} samples"
    if not len(worst):
        style.note(ax, f"All {len(true):,} samples are right.")
        return style.finish(ax, "", "", False, "No mistakes")
    pairs = [(names[true[row]], names[chosen[row]]) for row in worst]
    if tiles.is_image(x.shape[1:]):
        images = x[worst].astype("float32")
        captions = [
            f"true: {_short(real)}\n{share:.0%} for {_short(taken)}"
            for (real, taken), share in zip(pairs, sure, strict=True)
        ]
        tiles.draw(ax, (images - images.min()) / (np.ptp(images) or 1), "gray_r", captions)
        return style.finish(ax, "", "", False, title)
    labels = [
        style.literal(f"{_describe(x, row)}: {real}, taken for {taken}")
        for row, (real, taken) in zip(worst, pairs, strict=True)
    ]
    ax.barh(range(len(worst)), sure, color=style.colours(2)[1], tick_label=labels)
    ax.set(xlim=(0, 1), ylim=(len(worst) - 0.4, -0.6))
    return style.finish(ax, "probability given to the wrong class", "", False, title)


def _short(name: str) -> str:
    return name if len(name) <= 12 else f"{name[:6]}…{name[-5:]}"


def _describe(x: np.ndarray, row: int) -> str:
    value = x[row : row + 1].ravel()[0]
    if x.size > len(x) or not isinstance(value, str | bytes):
        return f"row {row}"
    text = value.decode(errors="replace") if isinstance(value, bytes) else value
    return f"“{textwrap.shorten(text, 50, placeholder='…')}”"


def _read(
    y: Any, predictions: Any, class_names: Sequence[Any] | None
) -> tuple[np.ndarray, np.ndarray, np.ndarray, list[str]]:
    """The true classes, the predicted ones, the probabilities and the names of the classes."""
    from scipy.special import softmax

    y, scores = to_numpy(y), to_numpy(predictions)
    if scores.ndim not in (1, 2) or not 0 < len(scores) == len(y) or not np.isfinite(scores).all():
        raise ValueError(
            "`predictions` must hold finite class scores, or a class number, for each label. "
            f"Received the shape {scores.shape} for {len(y)} labels."
        )
    scores = scores.reshape(len(y), -1).astype("float64")
    are_shares = scores.min() >= 0 and scores.max() <= 1
    if scores.shape[1] == 1 and (scores == scores.round()).all() and scores.min() >= 0:
        in_labels = y.shape[1] if y.size > len(y) else int(y.max()) + 1
        classes = max(int(scores.max()) + 1, in_labels, 2)
        classes = classes if class_names is None else len(class_names)
        scores = (class_numbers(scores, classes)[:, None] == np.arange(classes)).astype("float64")
    elif scores.shape[1] == 1:
        # One output is the probability, or the logit, of class 1.
        scores = np.hstack([1 - scores if are_shares else 0 * scores, scores])
    if not (scores.min() >= 0 and scores.max() <= 1):
        scores = softmax(scores, axis=1)
    names = [str(name) for name in (range(scores.shape[1]) if class_names is None else class_names)]
    if len(names) != scores.shape[1]:
        raise ValueError(
            f"`class_names` must name each of the {scores.shape[1]} classes. Received {len(names)}."
        )
    return class_numbers(y, len(names)), scores.argmax(axis=1), scores, names
