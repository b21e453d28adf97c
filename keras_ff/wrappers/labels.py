"""Checks a classifier's labels, and weighs its classes."""

import numbers
from collections.abc import Mapping
from typing import Any

import numpy as np
from sklearn.utils import assert_all_finite, column_or_1d
from sklearn.utils.multiclass import check_classification_targets

from keras_ff.datasets.names import match

# Class numbers fill at least this share of their range.
_MOST_NUMBERS = 0.9


def numbered(y: Any) -> tuple[np.ndarray, np.ndarray]:
    """The sorted classes, and each sample's position among them."""
    if y is None:
        raise ValueError("A classifier requires y to be passed, but the target y is None.")
    gaps = hasattr(y, "isna") and np.any(y.isna())
    # scikit-learn would make floats of the nullable and categorical types of pandas.
    y = column_or_1d(np.asarray(y) if hasattr(y, "isna") else y, warn=True)
    if gaps or (y.dtype == object and any(label is None or label != label for label in y)):
        raise ValueError("`y` has gaps (NaN or None). Drop the rows that have no label.")
    if y.dtype == object and len({isinstance(label, str) for label in y}) > 1:
        raise ValueError("`y` mixes text and numbers. Pass `y.astype(str)`.")
    assert_all_finite(y, input_name="y")
    classes, labels = np.unique(y, return_inverse=True)
    if _is_quantity(classes, len(y)):
        raise ValueError(
            f"Unknown label type: continuous. `y` holds {len(classes):,} different numbers from "
            f"{classes[0]:g} to {classes[-1]:g}. To predict a quantity, use "
            "`ForwardForwardRegressor`, or bin it with `pandas.qcut`. If these are classes, pass "
            "`y.astype(str)`."
        )
    check_classification_targets(y)
    if len(classes) < 2:
        raise ValueError("`y` holds only one class. A classifier needs at least two.")
    return classes, labels


def _is_quantity(classes: np.ndarray, samples: int) -> bool:
    """Whole numbers are one too, as prices are, if they are many, scattered and seldom repeat."""
    if classes.dtype.kind not in "iuf":
        return False
    scattered = len(classes) < _MOST_NUMBERS * (float(classes[-1]) - float(classes[0]))
    many = len(classes) > min(max(20, samples / 2), max(50, samples / 10))
    return bool((classes % 1).any()) or (many and scattered)


def weighted(
    class_weight: Any, classes: np.ndarray, labels: np.ndarray, weight: np.ndarray
) -> np.ndarray:
    """Each sample's weight times that of its class."""
    if class_weight is None:
        return weight
    if class_weight == "balanced":
        totals = np.bincount(labels, weight)[labels]
        return np.divide(weight, totals, where=weight > 0, out=0 * weight)
    if not isinstance(class_weight, Mapping) or not all(
        isinstance(value, numbers.Real) and 0 <= float(value) < np.inf
        for value in class_weight.values()
    ):
        raise ValueError(
            "`class_weight` must be 'balanced', or a dict of weights of at least 0 by label. "
            f"Received: class_weight={class_weight!r}"
        )
    known = classes.tolist()
    if wrong := [key for key in class_weight if key not in known and _is_mistaken(key, known)]:
        raise ValueError(
            f"The keys {wrong} of `class_weight` cannot be labels of `y`, which has {known[:10]}. "
            "Write them as `y` does."
        )
    weight = weight * np.array([class_weight.get(label, 1) for label in known])[labels]
    if not weight.any():
        raise ValueError("`class_weight` leaves no sample any weight. Give some class a weight.")
    return weight


def _is_mistaken(key: Any, classes: list[Any]) -> bool:
    """A fold may lack a class. But a key of another type, or a class misspelled, is no class."""
    if isinstance(key, str) != isinstance(classes[0], str):
        return True
    # Among letters, "A" may well be a class beside "a".
    return isinstance(key, str) and len(key) > 1 and match(key, classes) is not None
