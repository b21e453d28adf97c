"""Made-up inputs, from which `FFEncoder` learns to tell real ones.

Each is a function of `(x, seed)` that returns a batch shaped like `x`. Any such
function can be an encoder's `negatives=`; it must pass `seed` to its random draws.
"""

from collections.abc import Callable
from typing import Any

import keras
import numpy as np
from keras import ops
from keras.random import SeedGenerator

from keras_ff.backend import Tensor
from keras_ff.utils.arguments import Configurable, check_count, check_number, register, resolve


def _other_rows(x: Tensor, columns: int, seed: SeedGenerator) -> Tensor:
    """Random row numbers of shape `(samples, columns)`, never a row's own."""
    size = ops.shape(x)[0]
    uniform = keras.random.uniform((size, columns), seed=seed)
    offsets = 1 + ops.cast(uniform * ops.cast(size - 1, "float32"), "int32")
    return ops.mod(ops.arange(size, dtype="int32")[:, None] + offsets, size)


@register
class HybridImages(Configurable):
    """`m·a + (1−m)·b` for two images of a batch, from Hinton (arXiv 2212.13345).

    The mask `m` is random bits, blurred with [¼, ½, ¼] along both axes and cut at 0.5.
    A hybrid looks real from close by, so a layer must learn longer-range structure.

    Args:
        blurs: How often to blur. More gives larger patches.

    Shapes: `(samples, height, width)`, with or without a channel axis after them.
    """

    def __init__(self, blurs: int = 6) -> None:
        self.blurs = check_count("blurs", blurs, minimum=0)

    def _blur_matrix(self, size: int) -> Tensor:
        padded = np.pad(np.eye(size), ((1, 1), (0, 0)), mode="edge")
        once = (padded[:-2] + 2 * padded[1:-1] + padded[2:]) / 4
        return ops.convert_to_tensor(np.linalg.matrix_power(once, self.blurs), "float32")

    def __call__(self, x: Tensor, seed: SeedGenerator) -> Tensor:
        if len(x.shape) not in (3, 4):
            raise ValueError(
                "Hybrids need images of shape (height, width) or (height, width, "
                "channels). Reshape them, or use negatives='shuffled'. "
                f"Received: samples of shape {tuple(x.shape[1:])}"
            )
        height, width = x.shape[1:3]
        bits = ops.round(keras.random.uniform((ops.shape(x)[0], height, width), seed=seed))
        rows = ops.matmul(bits, ops.transpose(self._blur_matrix(width)))
        mask = ops.einsum("ij,njk->nik", self._blur_matrix(height), rows) > 0.5
        others = ops.take(x, _other_rows(x, 1, seed)[:, 0], axis=0)
        return ops.where(mask if len(x.shape) == 3 else mask[..., None], x, others)


@register
class ShuffledFeatures(Configurable):
    """Takes each feature from another random sample of the batch, for tables.

    That keeps each column's values and breaks the relations between columns.

    Args:
        noise: Also adds normal noise of this many standard deviations of each
            column, so that values which never occur count as made up too.
    """

    def __init__(self, noise: float = 0.5) -> None:
        self.noise = check_number("noise", noise)

    def __call__(self, x: Tensor, seed: SeedGenerator) -> Tensor:
        table = ops.reshape(x, (-1, int(np.prod(x.shape[1:]))))
        fakes = ops.take_along_axis(table, _other_rows(x, table.shape[1], seed), axis=0)
        if self.noise:
            normal = keras.random.normal(ops.shape(table), dtype=table.dtype, seed=seed)
            fakes += self.noise * ops.std(table, axis=0) * normal
        return ops.reshape(fakes, (-1, *x.shape[1:]))


@register
def auto(x: Tensor, seed: SeedGenerator) -> Tensor:
    """Hybrids for samples with two or three axes, and otherwise shuffled features."""
    return (HybridImages() if len(x.shape) in (3, 4) else ShuffledFeatures())(x, seed)


def get(identifier: Any) -> Callable[[Tensor, SeedGenerator], Tensor]:
    names: dict[str, Any] = {"auto": auto, "hybrid": HybridImages, "shuffled": ShuffledFeatures}
    return resolve("negatives", identifier, names)
