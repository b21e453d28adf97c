"""Small tensor helpers. The reshapes keep sizes static when the batch size is not."""

import contextlib
import math
from typing import Any

import keras
import numpy as np
from keras import ops

from keras_ff import backend
from keras_ff.backend import Tensor


def flatten(tensor: Tensor) -> Tensor:
    """`(rows, ...)` to `(rows, values)`."""
    if len(tensor.shape) <= 2:
        return tensor if len(tensor.shape) == 2 else tensor[:, None]
    return ops.reshape(tensor, (-1, math.prod(ops.shape(tensor)[1:])))


def fold(tensor: Tensor) -> Tensor:
    """`(samples, candidates, ...)` to `(rows, ...)`, which any Keras layer takes."""
    return ops.reshape(tensor, (-1, *ops.shape(tensor)[2:]))


def unfold(tensor: Tensor, candidates: int) -> Tensor:
    """`(rows, ...)` back to `(samples, candidates, ...)`."""
    return ops.reshape(tensor, (-1, candidates, *ops.shape(tensor)[1:]))


def by_sample(values: Tensor, like: Tensor) -> Tensor:
    """Reshapes one value per sample so that it broadcasts against the batch `like`."""
    return ops.reshape(values, (-1,) + (1,) * (len(like.shape) - 1))


def finite(tensor: Tensor) -> Tensor:
    """Which samples hold neither NaN nor infinity."""
    if not keras.backend.is_float_dtype(tensor.dtype):
        return ops.ones(ops.shape(tensor)[:1], "bool")
    return ops.all(ops.isfinite(flatten(tensor)), axis=1)


def total(terms: list[Tensor]) -> Tensor:
    """The float32 sum of all values of some tensors."""
    # TensorFlow would add a chain of sums in any order, and the last digit would vary between runs.
    sums = [ops.sum(ops.cast(term, "float32")) for term in terms]
    return ops.sum(ops.stack(sums)) if sums else ops.zeros((), "float32")


def mean_over_steps(values: Tensor, mask: Tensor = None) -> Tensor:
    """The mean of `(samples, steps, ...)` values over the steps that `mask` marks as real."""
    if mask is None:
        return ops.mean(values, axis=1)
    real = ops.cast(mask[(..., *[None] * (len(values.shape) - 2))], values.dtype)
    return ops.sum(values * real, axis=1) / ops.maximum(ops.sum(real, axis=1), 1)


def weighted_mean(rows: Tensor, weight: Tensor) -> Tensor:
    """The mean of `(rows, values)` over the rows of all replicas; zero if no row has weight."""
    shares = ops.divide_no_nan(weight, backend.sum_over_replicas(ops.sum(weight)))
    return backend.sum_over_replicas(ops.matmul(shares[None], ops.cast(rows, shares.dtype))[0])


def take(tree: Any, rows: Any) -> Any:
    """Some rows of each array in a tree."""
    return keras.tree.map_structure(lambda part: part if part is None else part[rows], tree)


def concatenate(trees: list[Any]) -> Any:
    return keras.tree.map_structure(lambda *parts: np.concatenate(parts), *trees)


def to_numpy(value: Any) -> np.ndarray:
    """An array from an array, a table, a sparse matrix, a tensor, or a list of tensors."""
    if hasattr(value, "toarray"):
        return value.toarray()
    if isinstance(value, list | tuple) and value and ops.is_tensor(value[0]):
        return np.array([to_numpy(item) for item in value])
    value = value.cpu() if hasattr(value, "is_cuda") else value
    array = ops.convert_to_numpy(value) if ops.is_tensor(value) else np.asarray(value)
    if array.dtype == object:
        # Columns of different types come as Python objects. Text stays, and is refused later.
        with contextlib.suppress(TypeError, ValueError):
            return np.asarray(value.astype("float64") if hasattr(value, "astype") else value, float)
    if array.dtype.name == "bfloat16":
        return array.astype("float32")
    if array.dtype == np.longdouble:
        return array.astype("float64", copy=False)
    # IDX and FITS files are big-endian, which TensorFlow would misread without a word.
    return array.astype(array.dtype.newbyteorder("="), copy=False)


def is_text(tensor: Any) -> bool:
    dtype = getattr(tensor, "dtype", None)
    return str(getattr(dtype, "name", dtype)) in ("string", "object")
