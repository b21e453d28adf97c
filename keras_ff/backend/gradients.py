"""Differentiates a function, and keeps a compiler from reordering the work."""

import contextlib
from collections.abc import Callable, Sequence
from typing import Any

import keras
from keras import ops

from keras_ff.backend.common import NAME, Tensor

if NAME == "tensorflow":
    import tensorflow as tf
elif NAME == "jax":
    import jax
elif NAME == "torch":
    import torch

Tensors = list[Tensor]


def vjp(
    function: Callable[[Tensors], tuple[Tensors, Any]], values: Tensors
) -> tuple[Tensors, Any, Callable[[Tensors], Tensors]]:
    """Runs `function(values)`, which returns outputs to differentiate and other results.

    Returns those two, and a function from the outputs' gradients to the gradients of `values`.
    """
    if not values:
        return *function(values), lambda _: []
    if NAME == "jax":
        outputs, pull_back, rest = jax.vjp(function, values, has_aux=True)
        return outputs, rest, lambda grads: pull_back(grads)[0]
    if NAME == "tensorflow":
        with tf.GradientTape(watch_accessed_variables=False) as tape:
            tape.watch(values)
            outputs, rest = function(values)
        return outputs, rest, lambda grads: tape.gradient(outputs, values, grads, "zero")
    values = [value.detach().requires_grad_() for value in values]
    with torch.enable_grad():
        outputs, rest = function(values)

    def backward(grads: Tensors) -> Tensors:
        used = [i for i, output in enumerate(outputs) if output.requires_grad]
        ends, grads = [outputs[i] for i in used], [grads[i] for i in used]
        return list(torch.autograd.grad(ends, values, grads, materialize_grads=True))

    detached, rest = keras.tree.map_structure(
        lambda t: t if t is None else t.detach(), (outputs, rest)
    )
    return detached, rest, backward


def after(earlier: Sequence[Tensor], values: Any) -> Any:
    """A tensor or a tree of them, unchanged, but not to be had until `earlier` have been computed.

    XLA on a CPU ignores control edges and barriers when it orders its work, so this adds a zero
    that it cannot foresee.
    """
    if NAME == "torch" or not earlier:
        return values
    probe = sum(ops.sum(ops.cast(ops.ravel(densify(t))[:1], "float32")) for t in earlier)
    never = ops.logical_and(probe > 1, probe < 0)
    return keras.tree.map_structure(lambda value: value + ops.cast(never, value.dtype), values)


def waiting_for(earlier: Sequence[Tensor]) -> contextlib.AbstractContextManager[Any]:
    """Makes TensorFlow start what is inside only after `earlier`.

    Otherwise it decays all weights first, and must copy them, since their old values are needed.
    """
    return tf.control_dependencies(earlier) if NAME == "tensorflow" else contextlib.nullcontext()


def densify(gradient: Tensor) -> Tensor:
    """An ordinary tensor, also from the rows that TensorFlow gives for an embedding."""
    return tf.convert_to_tensor(gradient) if NAME == "tensorflow" else gradient
