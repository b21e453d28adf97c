"""Shows a chain's standardiser a sample of the training data, as its first layer would get it."""

import math
from typing import Any

import keras
import numpy as np

from keras_ff import backend
from keras_ff.backend import masks
from keras_ff.layers.ff_block import holds
from keras_ff.networks.base import Batch
from keras_ff.utils import tensors

_MOST_ROWS = 4096


def adapt(chain: Any, sample: list[tuple[Any, Any]]) -> None:
    """`sample` is a list of `(x, sample_weight)` batches."""
    first, standardizer = chain.links[0], chain.links[0].standardizer
    if standardizer is None or not standardizer.trainable:
        return
    # A frozen layer keeps the raw inputs that it knows.
    if not (standardizer.count.numpy() or first.layer.trainable):
        return
    # Batch normalisation gives other values in training than it would give here.
    if any(p.trainable and holds(p, keras.layers.BatchNormalization) for p in first.plain):
        return
    found = [_feature_rows(chain, *batch) for batch in sample]
    rows, weights = map(np.concatenate, zip(*found, strict=True))
    kept = np.flatnonzero((weights > 0) & np.isfinite(rows).all(axis=1))
    if len(kept) > _MOST_ROWS:
        kept = np.random.default_rng(0).choice(kept, _MOST_ROWS, replace=False)
    if len(kept):
        standardizer.adapt(rows[kept], weights[kept], chain.origin is not None)


def _feature_rows(chain: Any, x: Any, weight: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """What the standardiser will see, with a row for each position, and the rows' weights."""
    first, mask = chain.links[0], None
    if chain.origin is None:
        with backend.Scope():
            x = first.feed(chain.prepare(chain.convert(x)), Batch(None))
        x, mask = tensors.to_numpy(x), masks.get(x) if first.layer.sequences else None
    else:
        (x,) = keras.tree.flatten(x)
    rows = x.reshape(len(x), -1, math.prod(first.standardizer.mean.shape))
    weights = np.broadcast_to(weight[:, None] / rows.shape[1], rows.shape[:2])
    if mask is not None and first.standardizer.feature_axes == 1:
        weights = weights * tensors.to_numpy(mask)
    elif mask is not None:
        rows = (x * tensors.to_numpy(mask)[..., None]).reshape(rows.shape)
    return rows.reshape(-1, rows.shape[2]), weights.ravel()
