"""Reads a batch in compiled code, which cannot raise and so leaves bad samples out."""

import warnings
from typing import Any, NamedTuple

import keras
from keras import ops

from keras_ff import backend
from keras_ff.backend import Tensor
from keras_ff.networks.base import Batch
from keras_ff.utils import labels, tensors


class Samples(NamedTuple):
    #: This replica's share of the good samples, as the weight of its loss in the logs.
    count: Tensor
    #: The factor by which the weights were raised to make up for the bad samples.
    factor: Tensor


def read(model: Any, data: Any) -> tuple[Batch, Samples]:
    """A batch in which each sample that is left out is a copy of a good one, with a weight of 0."""
    x, y, given = keras.utils.unpack_x_y_sample_weight(data)
    x = model.network.prepare(x)
    y = keras.tree.map_structure(
        lambda part: part if part is None else ops.convert_to_tensor(part), y
    )
    targets, valid = model.objective.read_targets(y)
    for part in keras.tree.flatten(x):
        valid = ops.logical_and(valid, tensors.finite(part))
    weight = ops.ones_like(valid, "float32")
    if given is not None:
        weight = ops.cast(given, "float32")
        weight = weight[:, 0] if tuple(weight.shape[1:]) == (1,) else weight
        valid &= tensors.finite(weight) & ops.all(tensors.flatten(weight) >= 0, axis=1)
    weight = ops.where(tensors.by_sample(valid, weight), weight, 0.0)

    good, size = ops.sum(ops.cast(valid, "float32")), ops.cast(ops.shape(valid)[0], "float32")
    model.skipped_samples.assign_add(size - good)
    if model.objective.names_one_class and len(y.shape) == 2 and y.shape[1] > 1:
        model.mixed_samples.assign_add(ops.sum(ops.cast(labels.mixed(y), "float32")))
    # A loss is a mean over the whole batch, and this makes it the mean over the good samples.
    factor = ops.divide_no_nan(backend.sum_over_replicas(size), backend.sum_over_replicas(good))

    # 1e20 would overflow even under a weight of 0, and zeros would skew batch statistics.
    used = (
        ops.any(tensors.flatten(weight) > 0, axis=1) if model.objective.drops_unweighted else valid
    )
    rows = ops.arange(ops.shape(used)[0], dtype="int32")
    donor = ops.argmax(ops.pad(ops.cast(used, "float32"), [(0, 1)]))
    rows = ops.where(used, rows, ops.cast(donor, "int32"))

    def mended(part: Tensor) -> Tensor:
        if part is None:
            return None
        part = ops.take(part, rows, axis=0)
        floats = keras.backend.is_float_dtype(part.dtype)
        return ops.where(ops.any(used), part, ops.zeros_like(part)) if floats else part

    x, y, targets = keras.tree.map_structure(mended, (x, y, targets))
    return Batch(x, y, targets, weight * factor), Samples(ops.divide_no_nan(size, factor), factor)


def report(model: Any, when: str, since: float = 0) -> None:
    """Reports the samples that steps have left out since their count was `since`."""
    skipped = int(model.skipped_samples.numpy() - since)
    if not skipped:
        return
    mixed = model.mixed_samples.numpy()
    backend.assign([model.skipped_samples, model.mixed_samples], [since, 0])
    if mixed:
        raise ValueError(labels.MIXED)
    warnings.warn(
        f"{when} left out {skipped} samples, whose inputs or weights were NaN or infinite, or "
        "whose labels named no class. Check the data.",
        stacklevel=1,
    )
