"""Checks training data: whole arrays before the first step, and streams on the way."""

from typing import Any, NamedTuple

import keras
import numpy as np
from keras import ops

from keras_ff.backend import Tensor
from keras_ff.utils import tensors
from keras_ff.utils.labels import one_hot


class Batch(NamedTuple):
    """One batch, made safe: a bad sample has zeros for inputs and a weight of 0."""

    x: Tensor
    y: Tensor
    sample_weight: Tensor
    #: One-hot labels, or `None` for a model that takes none.
    labels: Tensor
    #: Always present, unlike `sample_weight`.
    weight: Tensor
    skipped: Tensor


def read_batch(data: Any, num_classes: int | None) -> Batch:
    """Unpacks a batch. Compiled code cannot raise, so bad samples are left out."""
    x, y, sample_weight = keras.utils.unpack_x_y_sample_weight(data)
    x = ops.convert_to_tensor(x)
    valid = ops.ones(ops.shape(x)[:1], "bool")
    if keras.backend.is_float_dtype(x.dtype):
        valid = ops.all(ops.isfinite(tensors.flatten(x)), axis=1)
        x = ops.where(tensors.by_sample(valid, x), x, 0.0)
    labels = None
    if num_classes is not None:
        labels = one_hot(y, num_classes)
        valid = ops.logical_and(valid, ops.sum(labels, axis=1) > 0)
    weight = ops.cast(valid, "float32")
    if sample_weight is not None:
        given = ops.reshape(ops.cast(sample_weight, "float32"), (-1,))
        valid = ops.logical_and(valid, ops.isfinite(given))
        weight = ops.where(valid, given, 0.0)
    skipped = ops.sum(ops.cast(ops.logical_not(valid), "float32"))
    return Batch(x, y, None if sample_weight is None else weight, labels, weight, skipped)


def as_array(value: Any) -> Any:
    """A NumPy array from a list, a table, a sparse matrix or a tensor. A stream stays as it is."""
    if not (isinstance(value, list) or is_array(value)):
        return value
    return tensors.to_numpy(value)


def is_array(value: Any) -> bool:
    return hasattr(value, "shape") and hasattr(value, "__len__")


def batched(stream: Any, batch_size: int) -> Any:
    """Batches a `tf.data` set of single samples, which its scalar labels give away."""
    parts = getattr(stream, "element_spec", None)
    single = (
        isinstance(parts, tuple)
        and len(parts) > 1
        and hasattr(parts[1], "shape")
        and parts[1].shape.rank == 0
    )
    return stream.batch(batch_size) if single else stream


def check_inputs(x: Any, text: bool = False) -> None:
    """Raises if an array of inputs is empty, not finite, or not numbers unless it may be `text`."""
    values = tensors.to_numpy(x)
    if values.ndim == 0:
        raise ValueError(f"`x` must be a batch, with one sample a row. Received: x={x!r}")
    if len(values) == 0:
        raise ValueError("`x` has no samples. Pass at least one.")
    if values.dtype.kind not in "biuf" and not text:
        raise ValueError(
            "`x` must hold real numbers. Encode text, dates and categories first, for instance "
            f"with `pandas.get_dummies`. Received: values of type {values.dtype}"
        )
    # A sum is finite only if every term is, and needs no copy of the data.
    with np.errstate(all="ignore"):
        if values.dtype.kind != "f" or np.isfinite(values.sum()):
            return
    bad = np.flatnonzero(~np.isfinite(values).reshape(len(values), -1).all(axis=1))
    if len(bad):
        raise ValueError(
            f"`x` holds NaN or infinite values in {len(bad)} of its samples, the first at "
            f"index {bad[0]}. Fill in or remove them."
        )


def check_targets(samples: int, y: Any, sample_weight: Any) -> None:
    for name, array in {"y": y, "sample_weight": sample_weight}.items():
        if array is not None and array.shape[:1] != (samples,):
            raise ValueError(
                f"`x` and `{name}` must have the same number of samples. Received: {samples} "
                f"samples, and `{name}` of shape {array.shape}"
            )
    if sample_weight is not None and not (
        sample_weight.size == samples and np.all((sample_weight >= 0) & (sample_weight < np.inf))
    ):
        raise ValueError("`sample_weight` must hold one finite number a sample, and none below 0.")


def weigh_classes(
    x: Any, y: np.ndarray, sample_weight: Any, class_weight: dict[Any, float]
) -> tuple[Any, np.ndarray, np.ndarray]:
    """The data, with each sample's weight multiplied by its class's."""
    classes = y.argmax(axis=1) if y.size > len(y) else y.ravel().astype("int64")
    weight = np.array([class_weight.get(k, 1) for k in range(classes.max() + 1)], "float32")[
        classes
    ]
    return x, y, weight if sample_weight is None else weight * sample_weight.ravel()


def check_class_weight(class_weight: dict[Any, float], num_classes: int | None) -> None:
    unknown = [key for key in class_weight if key not in range(num_classes or 0)]
    if unknown:
        raise ValueError(
            f"The keys of `class_weight` must be class numbers below {num_classes or 0}. "
            f"Received keys that name no class: {unknown}"
        )
