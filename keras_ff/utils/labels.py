"""The forms that class labels may take: numbers, a column of them, or one-hot rows."""

from typing import Any

import numpy as np
from keras import ops

from keras_ff.backend import Tensor
from keras_ff.utils import tensors

MIXED = (
    "Each row of one-hot labels must hold one 1 and otherwise 0, but the stream has rows that name "
    "several classes. To learn soft labels or several labels, use `keras_ff.localize`."
)


def class_numbers(y: Any, num_classes: int) -> np.ndarray:
    """The class of each label in an array. Raises unless each names exactly one."""
    _check_shape(None if y is None else np.shape(y), num_classes)
    labels = tensors.to_numpy(y)
    one_hot_rows = labels.ndim == 2 and labels.shape[1] > 1
    if one_hot_rows:
        bad = ~np.isin(labels, (0, 1)).all(axis=1) | (labels.sum(axis=1) != 1)
        wanted = "Each row of one-hot labels must hold one 1 and otherwise 0"
    else:
        bad = ~np.isin(labels.ravel(), np.arange(num_classes))
        wanted = (
            f"With num_classes={num_classes}, labels must be whole numbers from 0 to "
            f"{num_classes - 1}. Number the classes that way, or raise `num_classes`"
        )
    if bad.any():
        index = int(np.argmax(bad))
        found = np.squeeze(labels[index]).tolist()
        raise ValueError(f"{wanted}. Received: {found!r} at index {index}")
    return labels.argmax(axis=1) if one_hot_rows else labels.ravel().astype("int64")


def check_stream(y: np.ndarray | None, num_classes: int) -> np.ndarray:
    """Which labels of a stream's batch name a class. Raises if any names several."""
    _check_shape(None if y is None else y.shape, num_classes)
    assert y is not None
    if y.size == len(y):
        return np.isin(y.ravel(), np.arange(num_classes))
    if ((y > 0).sum(axis=1) > 1).any():
        raise ValueError(MIXED)
    return y.max(axis=1) == 1


def one_hot(y: Tensor, num_classes: int) -> Tensor:
    """One-hot labels in compiled code, with zeros where a label names no class, or several."""
    _check_shape(None if y is None else tuple(y.shape), num_classes)
    y = tensors.flatten(ops.cast(y, "float32"))
    if y.shape[1] > 1:
        found = ops.cast(ops.argmax(y, axis=1)[:, None], "float32")
        single = ops.equal(ops.sum(ops.abs(y), axis=1), 1) & ops.equal(ops.max(y, axis=1), 1)
        y = ops.where(single[:, None], found, -1.0)
    return ops.cast(ops.equal(y, ops.arange(num_classes, dtype="float32")), "float32")


def mixed(y: Tensor) -> Tensor:
    """Which labels are rows that name several classes, as multi-label and mixed-up ones do."""
    return ops.sum(ops.cast(ops.cast(y, "float32") > 0, "int32"), axis=1) > 1


def _check_shape(shape: tuple[int, ...] | None, num_classes: int) -> None:
    if shape is None:
        raise ValueError("A classifier needs labels. Pass `y`, or a data set of `(x, y)` pairs.")
    if shape[1:] not in ((), (1,), (num_classes,)):
        raise ValueError(
            "Labels must have the shape (samples,) or (samples, 1), or be one-hot with "
            f"num_classes={num_classes} columns. Received: labels of shape {shape}"
        )
