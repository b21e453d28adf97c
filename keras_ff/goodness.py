"""Goodness functions: how strongly a layer responds.

Each maps activities of shape `(rows, units)` to non-negative goodness of shape
`(rows,)`. Any such function can be a layer's `goodness=`. Decorate it with
`keras.saving.register_keras_serializable()` so that saved models find it again.

Examples:
    >>> float(ff.goodness.sum_of_squares([1.0, 2.0, 2.0]))
    9.0
"""

from collections.abc import Callable
from typing import Any

from keras import ops

from keras_ff.backend import Tensor
from keras_ff.utils.arguments import register, resolve


@register
def sum_of_squares(activities: Tensor) -> Tensor:
    """`Σ h²`, the goodness of Hinton's paper."""
    return ops.sum(ops.square(activities), axis=-1)


@register
def mean_of_squares(activities: Tensor) -> Tensor:
    """`Σ h² / units`, whose size does not depend on the width."""
    return ops.mean(ops.square(activities), axis=-1)


@register
def sum_of_absolutes(activities: Tensor) -> Tensor:
    """`Σ |h|`."""
    return ops.sum(ops.abs(activities), axis=-1)


@register
def mean_of_absolutes(activities: Tensor) -> Tensor:
    """`Σ |h| / units`."""
    return ops.mean(ops.abs(activities), axis=-1)


def get(identifier: Any) -> Callable[[Tensor], Tensor]:
    """Returns the goodness function for a name, a config or a function."""
    known = (sum_of_squares, mean_of_squares, sum_of_absolutes, mean_of_absolutes)
    return resolve("goodness", identifier, {f.__name__: f for f in known})
