"""Cuts arrays into batches, in an order that follows from a model's saved state."""

import math
from typing import Any

import keras
import numpy as np

from keras_ff import backend
from keras_ff.models import batches
from keras_ff.utils.arguments import check_count


class Feeder(keras.utils.PyDataset):
    """Unlike Keras's own shuffling, it can be resumed, and it never copies a whole array.

    Args:
        arrays: Inputs, and perhaps labels and weights; `None` for those that are missing.
        pad: Fill the last batch with copies of its last sample, so that one shape is compiled.
    """

    def __init__(
        self, arrays: tuple[Any, ...], batch_size: int, shuffle: bool = False, pad: bool = False
    ) -> None:
        super().__init__()
        x, y, weight = keras.utils.unpack_x_y_sample_weight(arrays)
        if y is None and weight is not None:
            y = weight  # Keras has no batch with weights but no labels. This model ignores them.
        self._arrays = [array for array in (x, y, weight) if array is not None]
        self._batch_size, self._shuffle = check_count("batch_size", batch_size), shuffle
        self._order = np.arange(len(x))
        if pad:
            self._order = np.pad(self._order, (0, -len(x) % batch_size), "edge")

    @staticmethod
    def takes(x: Any, steps: int | None) -> bool:
        """Whether `x` is an array that one process goes through whole."""
        return batches.is_array(x) and steps is None and backend.processes() == 1

    def start_epoch(self, seed: int, epoch: int) -> None:
        if self._shuffle:
            self._order = np.random.default_rng([seed, epoch]).permutation(len(self._order))

    def __len__(self) -> int:
        return math.ceil(len(self._order) / self._batch_size)

    def __getitem__(self, index: int) -> tuple[np.ndarray, ...]:
        rows = self._order[index * self._batch_size : (index + 1) * self._batch_size]
        return tuple(array[rows] for array in self._arrays)
