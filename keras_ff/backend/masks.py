"""Keras's masks, which mark the real steps of a padded sequence.

A mask rides on its tensor as an attribute, so any operation outside a layer loses it. Keras has no
public way to read or set one.
"""

import contextlib
import warnings
from collections.abc import Callable, Iterator
from typing import Any

import keras
from keras import ops
from keras.src.backend.common.masking import get_keras_mask as get
from keras.src.backend.common.masking import set_keras_mask

from keras_ff.backend.common import Tensor

__all__ = ["apply", "attach", "get", "join", "quietly", "split", "zero_padding"]


def attach(tensor: Tensor, mask: Tensor) -> Tensor:
    if mask is not None:
        set_keras_mask(tensor, mask)
    return tensor


def apply(function: Callable[[Tensor], Tensor], tree: Any) -> Any:
    """Applies `function` to each tensor of a tree, and to its mask."""

    def both(tensor: Tensor) -> Tensor:
        mask = get(tensor)
        return attach(function(tensor), None if mask is None else function(mask))

    return keras.tree.map_structure(both, tree)


def split(tree: Any) -> tuple[Any, dict[int, Tensor]]:
    """A tree and its masks by position, to pass where only plain tensors may."""
    found = enumerate(map(get, keras.tree.flatten(tree)))
    return tree, {position: mask for position, mask in found if mask is not None}


def join(tree: Any, found: dict[int, Tensor]) -> Any:
    """Undoes `split`."""
    for position, tensor in enumerate(keras.tree.flatten(tree)):
        attach(tensor, found.get(position))
    return tree


@contextlib.contextmanager
def quietly() -> Iterator[None]:
    """Keras warns of a lost mask even for a `GRU` or a whole model, which do read it."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*will therefore destroy the mask")
        yield


def zero_padding(tensor: Tensor, mask: Tensor) -> Tensor:
    """The tensor with zeros at its padded steps, and with the mask attached."""
    if mask is None:
        return tensor
    real = mask[(..., *[None] * (len(tensor.shape) - len(mask.shape)))]
    return attach(ops.where(real, tensor, ops.zeros_like(tensor)), mask)
