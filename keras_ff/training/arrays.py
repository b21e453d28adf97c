"""Data in arrays: checked whole before the first step, and cut into batches."""

import functools
import math
from collections.abc import Callable, Iterator
from typing import Any, Self

import keras
import numpy as np

from keras_ff.utils import tensors
from keras_ff.utils.arguments import check_count, check_number

# A sample to measure the inputs by has this many rows, or fewer if they hold so many values.
SAMPLE_ROWS, SAMPLE_VALUES, LEAST_ROWS = 2048, 2**20, 64


class Arrays(keras.utils.PyDataset):
    """Unlike Keras's own shuffling, it can be resumed, and it never copies a whole array.

    Args:
        data: A tree of inputs, then targets and weights or `None`.
        rows: The samples to use.
    """

    def __init__(self, data: tuple[Any, Any, Any], rows: np.ndarray, batch_size: int) -> None:
        super().__init__()
        self.data, self.rows = data, rows
        self.batch_size = check_count("batch_size", batch_size)
        self.convert: Callable[[Any], Any] | None = None
        #: How often one iteration goes through the samples.
        self.passes = 1
        self._seed: tuple[int, int] | None = None

    def split(self, share: float) -> tuple[Self, Self]:
        """Holds out the last samples, as Keras does."""
        samples = len(keras.tree.flatten(self.data)[0])
        cut = math.floor(samples * (1 - check_number("validation_split", share, high=1)))
        parts = self.rows[self.rows < cut], self.rows[self.rows >= cut]
        if not all(map(len, parts)):
            raise ValueError(
                f"validation_split={share} of {samples} samples leaves none to train or to "
                "validate on. Pass more samples, or another share."
            )
        first, last = (type(self)(self.data, rows, self.batch_size) for rows in parts)
        return first, last

    def take(self, rows: Any) -> tuple[Any, Any, Any]:
        return tensors.take(self.data, rows)

    @property
    def first(self) -> tuple[Any, Any, Any]:
        return self.take(self.rows[:1])

    def sample(self) -> list[tuple[Any, Any, Any]]:
        """One batch of samples from all over the data. It is always the same."""
        size = sum(part[:1].size for part in keras.tree.flatten(self.data[0]))
        count = min(SAMPLE_ROWS, max(SAMPLE_VALUES // max(size, 1), LEAST_ROWS), len(self.rows))
        return [self.take(np.sort(np.random.default_rng(0).choice(self.rows, count, False)))]

    def shuffle(self, seed: int, epoch: int) -> None:
        self._seed = seed, epoch

    def batches(self) -> Iterator[tuple[Any, Any, Any]]:
        for start in range(0, len(self.rows), self.batch_size):
            yield self.take(self.rows[start : start + self.batch_size])

    def __len__(self) -> int:
        return math.ceil(len(self.rows) / self.batch_size) * self.passes

    def __getitem__(self, index: int) -> tuple[Any, ...]:
        done, index = divmod(int(index), len(self) // self.passes)
        rows: Any = slice(index * self.batch_size, (index + 1) * self.batch_size)
        if self._seed is not None:
            rows = _order(self._seed[0], self._seed[1] + done, len(self.rows))[rows]
        x, y, weight = self.take(self.rows[rows])
        # Keras has no batch with weights but no targets, so the weights stand in for those.
        parts = self.convert(x) if self.convert else x, weight if y is None else y, weight
        return tuple(part for part in parts if part is not None)


@functools.lru_cache(maxsize=2)
def _order(seed: int, epoch: int, samples: int) -> np.ndarray:
    return np.random.default_rng([seed, epoch]).permutation(samples)


def check_inputs(x: Any, text: bool = False) -> int:
    """The number of samples. Raises unless all are finite numbers, or `text` where that may be."""
    parts = keras.tree.flatten(x)
    for values in parts:
        if values is None or values.ndim == 0:
            raise ValueError(f"`x` must be a batch, with one sample in each row. Received: x={x!r}")
        if len(values) == 0:
            raise ValueError("`x` has no samples. Pass at least one.")
        if values.dtype.kind not in "biuf" and not text:
            raise ValueError(
                "`x` must hold real numbers. Encode dates and categories first, for instance with "
                "`pandas.get_dummies`, and put `keras.layers.TextVectorization` before text. "
                f"Received: values of type {values.dtype}"
            )
        check_lengths(len(parts[0]), x=values)
        # A sum is finite only if every term is, and needs no copy of the data.
        with np.errstate(all="ignore"):
            if values.dtype.kind != "f" or np.isfinite(values.sum()):
                continue
        bad = np.flatnonzero(~np.isfinite(values).reshape(len(values), -1).all(axis=1))
        if len(bad):
            raise ValueError(
                f"`x` holds NaN or infinite values in {len(bad)} of its samples, the first at "
                f"index {bad[0]}. Fill in or remove them."
            )
    return len(parts[0])


def check_lengths(samples: int, **arrays: Any) -> None:
    for name, array in arrays.items():
        if array is not None and array.shape[:1] != (samples,):
            raise ValueError(
                f"All arrays must have the same number of samples. Received: {samples} samples, "
                f"and `{name}` of shape {array.shape}"
            )


def check_weights(samples: int, sample_weight: Any, by_position: bool = False) -> Any:
    """The weights as an array. They may differ within a sample if `by_position`."""
    if sample_weight is None:
        return None
    weight = tensors.to_numpy(sample_weight)
    check_lengths(samples, sample_weight=weight)
    if not ((by_position or weight.size == samples) and np.all((weight >= 0) & (weight < np.inf))):
        raise ValueError("`sample_weight` must hold a finite number for each sample, none below 0.")
    if not weight.any():
        raise ValueError("The sample weights are all zero. Give some samples a weight.")
    return weight.ravel() if weight.size == samples else weight


def check_class_weight(class_weight: dict[Any, float], num_classes: int | None) -> None:
    unknown = [key for key in class_weight if key not in range(num_classes or 0)]
    if unknown:
        raise ValueError(
            f"The keys of `class_weight` must be class numbers below {num_classes or 0}. "
            f"Received keys that name no class: {unknown}"
        )


def weigh_classes(y: np.ndarray, weight: Any, class_weight: dict[Any, float]) -> np.ndarray:
    """Each sample's weight multiplied by its class's."""
    classes = y.argmax(axis=1) if y.size > len(y) else y.ravel().astype("int64")
    by_class = np.array([class_weight.get(k, 1) for k in range(classes.max() + 1)], "float32")
    return by_class[classes] * (1 if weight is None else weight)
