"""Describes each column of a sample in a way that outliers cannot spoil.

The knots of a column are quantiles of its distinct values, so a marker such as -999 counts once
however often it occurs. They lie half a standard deviation apart in a normal column. A column is
wild if one gap between them dwarfs the others, as under outliers, markers and heavy tails.
"""

import math
from typing import NamedTuple

import numpy as np

#: Where the knots of a standard normal column lie.
NORMAL_KNOTS = np.arange(-2.5, 2.6, 0.5)

_LEVELS = np.array([(1 + math.erf(z / math.sqrt(2))) / 2 for z in NORMAL_KNOTS])
_WILD_GAP = 8
# An evened gap is at most this many typical ones, which keeps a margin between clusters.
_WIDEST_GAP = 3
_OTHER_UNIT, _OTHER_PLACE, _LEAST_ROWS = 8, 3, 16


class Columns(NamedTuple):
    #: `(knots, columns)`.
    knots: np.ndarray
    #: `(gaps, columns)`: the slopes that even out a wild column's gaps, and 0 for the others.
    slopes: np.ndarray
    #: Whether a column has enough different values to show its scale by itself.
    telling: np.ndarray


def describe(rows: np.ndarray) -> Columns:
    ordered = np.sort(np.ascontiguousarray(rows.T), axis=1)
    distinct = np.ones(ordered.shape, bool)
    distinct[:, 1:] = ordered[:, 1:] != ordered[:, :-1]
    values, counts = ordered[distinct].astype("float64"), distinct.sum(axis=1)
    ranks = np.round(np.outer([0, *_LEVELS, 1], counts - 1)).astype(int)
    marks = values[ranks + np.cumsum(counts) - counts]
    gaps = np.diff(marks, axis=0)
    # The lower median of the gaps that are not empty.
    middle = len(gaps) - 1 - np.count_nonzero(gaps, axis=0) // 2
    typical = np.take_along_axis(np.sort(gaps, axis=0), middle[None], axis=0)[0]
    wild = gaps.max(axis=0) > _WILD_GAP * typical
    if wild.any() and _are_pixels(values, len(ordered)):
        wild[:] = False
    gaps, used = gaps[1:-1], wild & (gaps[1:-1] > 0)
    with np.errstate(all="ignore"):
        slopes = np.where(used, np.clip(gaps / typical, 1, _WIDEST_GAP) / gaps, 0)
    telling = ordered[:, len(rows) // 4] != ordered[:, -1 - len(rows) // 4]
    return Columns(marks[1:-1], slopes, telling & (len(rows) >= _LEAST_ROWS))


def _are_pixels(values: np.ndarray, columns: int) -> bool:
    """A pixel that is rarely on looks wild, but it shares a few even levels with all the others."""
    if columns < 256:
        return False
    levels = np.unique(values)
    return len(levels) <= 256 and not describe(levels[:, None]).slopes.any()


def width(knots: np.ndarray) -> np.ndarray:
    """Two standard deviations, in a normal column."""
    return knots[7] - knots[3]


def centre(knots: np.ndarray) -> np.ndarray:
    return knots[len(knots) // 2]


def rescaled(old_knots: np.ndarray, new: Columns) -> np.ndarray:
    """Which columns have clearly moved to another unit or offset."""
    before, after = width(old_knots), width(new.knots)
    moved = (after > _OTHER_UNIT * before) | (before > _OTHER_UNIT * after)
    moved |= abs(centre(new.knots) - centre(old_knots)) > _OTHER_PLACE * np.maximum(before, after)
    varying = (before > 0) & (after > 0)
    # Columns that are rarely on follow the majority.
    if moved[varying].sum() > max(varying.sum() / 2, 1) and (
        new.telling.any() or varying.sum() >= _LEAST_ROWS
    ):
        return np.ones_like(moved)
    return moved & new.telling
