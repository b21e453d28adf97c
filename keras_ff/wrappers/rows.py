"""Keeps a result independent of the rows' order, their repetition and their company."""

from typing import Any

import numpy as np
from sklearn.utils import check_array

from keras_ff.training.arrays import check_weights

_LEAST_ROWS = 32


def checked_weights(sample_weight: Any, samples: int) -> np.ndarray:
    """One weight per sample, which is 1 where none is given."""
    if sample_weight is None:
        return np.ones(samples)
    weight = check_array(sample_weight, ensure_2d=False, dtype=float, input_name="sample_weight")
    return check_weights(samples, weight)


def merge_equal(weight: np.ndarray, *columns: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Where each distinct row that has weight first stands, in sorted order, and its total weight.

    Args:
        columns: Arrays of numbers, such as targets and inputs, that make the rows side by side.
    """
    weighted = np.flatnonzero(weight)
    rows = np.ascontiguousarray(np.column_stack(columns)[weighted])
    # As bytes, whole rows compare at once.
    keys = rows.view(f"V{rows[0].nbytes}").ravel()
    _, first, copies = np.unique(keys, return_index=True, return_inverse=True)
    return weighted[first], np.bincount(copies, weight[weighted])


def predict(model: Any, x: np.ndarray) -> np.ndarray:
    """A product with very few rows rounds in another way, so those are repeated."""
    enough = np.resize(x, (_LEAST_ROWS, *x.shape[1:])) if len(x) < _LEAST_ROWS else x
    return model.predict(enough, verbose=0)[: len(x)]
