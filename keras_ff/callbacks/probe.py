"""Takes a small, fixed sample from data in any of the forms that `fit` accepts."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import keras
import numpy as np

from keras_ff.plots.style import thinned
from keras_ff.utils.tensors import to_numpy


def take(x: Any, y: Any, limit: int) -> tuple[Any, Any]:
    """At most `limit` samples with their labels: spread over arrays, or the first of a stream."""
    if isinstance(x, tuple) and y is None and any(hasattr(part, "shape") for part in x):
        x, y, _ = keras.utils.unpack_x_y_sample_weight(x)
    if not (hasattr(x, "shape") or isinstance(x, Mapping | list) or y is not None):
        x, y = _first_batches(x, limit)
    if isinstance(y, list | tuple) and not (_holds_arrays(y) and len(y) < len(y[0])):
        y = to_numpy(y)
    # A list holds one array per input of the model, unless it holds one entry per label.
    if isinstance(x, list | tuple):
        by_sample = y is None or not _holds_arrays(x) or len(x) == keras.tree.flatten(y)[0].shape[0]
        x = to_numpy(x) if by_sample else x
    sizes = [part.shape[0] for part in keras.tree.flatten([x, y]) if part is not None]
    if len(set(sizes)) > 1 or not sizes[0]:
        raise ValueError(
            f"The probe needs some samples, and one label per sample. Received the lengths {sizes}."
        )
    rows = thinned(sizes[0], limit)

    def pick(part: Any) -> Any:
        if part is None:
            return None
        # A data frame stays one, so that the model can match its columns by name.
        return part.iloc[rows] if hasattr(part, "iloc") else _on_host(part)[rows]

    return keras.tree.map_structure(pick, (x, y))


def _holds_arrays(parts: Sequence[Any]) -> bool:
    return bool(parts) and all(len(getattr(part, "shape", ())) for part in parts)


def _first_batches(stream: Iterable[Any], limit: int) -> tuple[Any, Any]:
    batches, samples = [], 0
    for batch in stream:
        x, y, _ = keras.utils.unpack_x_y_sample_weight(batch)
        parts = keras.tree.map_structure(_on_host, [x] if y is None else [x, y])
        if y is not None and keras.tree.flatten(parts)[-1].ndim == 0:
            # A data set that is not batched.
            parts = keras.tree.map_structure(lambda part: part[None], parts)
        batches.append(parts)
        if (samples := samples + len(keras.tree.flatten(parts)[0])) >= limit:
            break
    if not batches:
        raise ValueError("The probe's data set is empty. Pass one that has not been used up.")
    x, *y = keras.tree.map_structure(lambda *parts: np.concatenate(parts)[:limit], *batches)
    return x, y[0] if y else None


def _on_host(part: Any) -> np.ndarray:
    # A PyTorch loader may feed any backend, and its tensors may lie on a GPU.
    return to_numpy(part.detach().cpu() if hasattr(part, "detach") else part)
