"""Runs any of a model's methods over data, in batches."""

import itertools
from collections.abc import Callable
from typing import Any

import keras
import numpy as np

from keras_ff import backend
from keras_ff.backend.watching import expected_tracing
from keras_ff.networks.base import largest_output
from keras_ff.training import data
from keras_ff.training.arrays import Arrays
from keras_ff.utils import tensors

# A batch's largest layer output holds at most this many values, which take 64 MiB.
_MOST_VALUES = 2**24


def batch_size_for(model: Any, x: Any, most: int = 256) -> int:
    """Keras's 32 leaves a processor idle, but many labels or large images fill the memory."""
    passes = model.objective.passes
    fitting = _MOST_VALUES // (passes * largest_output(model.network, x))
    return max(min(most, max(8, 2560 // passes), fitting), 1)


class Predictor:
    """Keeps a model's methods compiled, in an object that Keras neither tracks nor saves."""

    def __init__(self, model: Any) -> None:
        self._model = model
        self._compiled: dict[Any, Callable[[Any], Any]] = {}

    def batch(self, method: Callable[[Any], Any], x: Any, most: int | None = None) -> Any:
        """`method` on one batch of arrays.

        Each new shape is compiled anew, so the batch is padded to a power of two, or to `most`.
        """
        tree, model = keras.tree, self._model
        size = len(tree.flatten(x)[0])
        padded = max(min(1 << (size - 1).bit_length(), most or size), size)
        if padded > size:
            x = tensors.take(x, np.minimum(np.arange(padded), size - 1))
        # TensorFlow cannot serve two ranks with one function.
        key = method, str(tree.map_structure(np.ndim, x)), model.jit_predictions, model.run_eagerly
        if key not in self._compiled:
            self._compiled[key] = backend.compiled(model, method, model.jit_predictions)
        with expected_tracing():
            outputs = self._compiled[key](x)
        return tree.map_structure(lambda part: keras.ops.convert_to_numpy(part)[:size], outputs)

    def __call__(
        self,
        method: Callable[[Any], Any],
        x: Any,
        batch_size: int | None = None,
        verbose: Any = 0,
        steps: int | None = None,
        callbacks: Any = None,
    ) -> Any:
        model = self._model
        source = data.inputs(model, x, batch_size or 32, steps)
        most, count = None, steps
        if isinstance(source, Arrays):
            most = source.batch_size = batch_size or batch_size_for(model, source.data[0])
            count = min(steps or len(source), len(source))
        batches = (model.network.convert(b[0]) for b in itertools.islice(source.batches(), count))
        hooks = keras.callbacks.CallbackList(
            callbacks, add_progbar=verbose != 0, verbose=verbose, epochs=1, steps=count, model=model
        )
        parts, model.stop_predicting = [], False
        hooks.on_predict_begin()
        for index, batch in enumerate(batches):
            hooks.on_predict_batch_begin(index)
            parts.append(self.batch(method, batch, most))
            hooks.on_predict_batch_end(index, {"outputs": parts[-1]})
            if model.stop_predicting:
                break
        hooks.on_predict_end()
        return tensors.concatenate(parts)
