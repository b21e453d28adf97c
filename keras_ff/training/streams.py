"""Data in a stream: a `tf.data` set, a `PyDataset`, a PyTorch loader or a generator."""

import itertools
import types
from collections.abc import Callable, Iterator
from typing import Any

import keras
import numpy as np

from keras_ff.networks.inputs import Inputs
from keras_ff.training import arrays
from keras_ff.utils import tensors

_MOST_BATCHES = 256


class Stream:
    """Looks at a stream's first batches without using them up.

    Args:
        steps: How many batches will be read at most, if that is known.
    """

    def __init__(self, stream: Any, inputs: Inputs, batch_size: int, steps: int | None) -> None:
        if not (hasattr(stream, "__iter__") or isinstance(stream, keras.utils.PyDataset)):
            raise ValueError(f"`x` must be an array or a stream of batches. Received: x={stream!r}")
        if isinstance(stream, Iterator):
            # Only a generator gets its first batches back after `sample`.
            stream = (batch for batch in stream)
        if hasattr(stream, "element_spec") and _is_unbatched(stream, inputs):
            stream = stream.batch(batch_size)
        self.source, self._inputs, self._steps = stream, inputs, steps
        (self.first,) = self.sample(1)

    def _raw(self) -> Iterator[Any]:
        if isinstance(self.source, keras.utils.PyDataset):
            count = self.source.num_batches
            return map(
                self.source.__getitem__, itertools.count() if count is None else range(count)
            )
        return iter(self.source)

    def _read(self, batch: Any) -> tuple[Any, Any, Any]:
        x, *rest = keras.utils.unpack_x_y_sample_weight(batch)
        y, weight = (part if part is None else tensors.to_numpy(part) for part in rest)
        return self._inputs.arrays(x), y, weight

    def sample(self, most: int = arrays.SAMPLE_ROWS) -> list[tuple[Any, Any, Any]]:
        """The first batches, as arrays."""
        batches, raw, found, rows, values = self._raw(), [], [], 0, 0
        for batch in itertools.islice(batches, min(self._steps or _MOST_BATCHES, _MOST_BATCHES)):
            raw.append(batch)
            found.append(self._read(batch))
            parts = keras.tree.flatten(found[-1][0])
            rows, values = rows + len(parts[0]), values + sum(part.size for part in parts)
            if rows >= most or (rows >= arrays.LEAST_ROWS and values >= arrays.SAMPLE_VALUES):
                break
        if isinstance(self.source, types.GeneratorType):
            self.source = (batch for batch in itertools.chain(raw, batches))
        if not found:
            raise ValueError("The stream has no samples. Pass at least one.")
        return found

    def batches(self) -> Iterator[tuple[Any, Any, Any]]:
        return map(self._read, itertools.islice(self._raw(), self._steps))

    def converted(self, convert: Callable[[Any], Any] | None) -> Any:
        """The stream for Keras, with `convert` applied to each batch of inputs."""
        if convert is None:
            return self.source

        def mapped(x: Any, *rest: Any) -> tuple[Any, ...]:
            return convert(x), *(part for part in rest if part is not None)

        def batches() -> Iterator[Any]:
            yield from (mapped(*self._read(batch)) for batch in self._raw())
            getattr(self.source, "on_epoch_end", list)()

        if isinstance(self.source, types.GeneratorType):
            return batches()
        import tensorflow as tf

        def spec(part: np.ndarray) -> Any:
            return tf.TensorSpec((None, *part.shape[1:]), part.dtype)

        signature = keras.tree.map_structure(spec, mapped(*self.first))
        return tf.data.Dataset.from_generator(batches, output_signature=signature)


def _is_unbatched(dataset: Any, inputs: Inputs) -> bool:
    """Whether the elements of a `tf.data` set are single samples."""
    shapes = [spec.shape for spec in keras.tree.flatten(dataset.element_spec)]
    if any(shape.rank is None for shape in shapes):
        return False
    if any(shape.rank == 0 for shape in shapes) or len({shape[0] for shape in shapes}) > 1:
        return any(shape.rank == 0 for shape in shapes) or not _has_batched(dataset)
    if shapes[0][0] is None or _has_batched(dataset):
        return False
    if inputs.spec is not None:
        return (
            inputs.misfit(keras.utils.unpack_x_y_sample_weight(dataset.element_spec)[0]) is not None
        )
    if len(shapes) > 1 and shapes[-1].rank == 1 and shapes[0].rank > 1:
        return False
    raise ValueError(
        f"The data set's elements have the shape {tuple(shapes[0])}, which may be one sample or a "
        "batch. Batch it with `dataset.batch(32)`, or start `layers` with a `keras.Input`."
    )


def _has_batched(dataset: Any) -> bool:
    """Whether the last step that changed the elements' rank made batches."""
    name = type(dataset).__name__
    if "batch" in name.lower():
        return "Unbatch" not in name
    return any(map(_has_batched, dataset._inputs()))
