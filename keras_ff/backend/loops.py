"""A loop that a compiler keeps as a loop, so that its turns share their memory."""

from collections.abc import Callable, Sequence
from typing import Any

import keras
from keras import ops
from keras.tree import flatten, map_structure, pack_sequence_as

from keras_ff.backend.common import NAME, Shape, Tensor
from keras_ff.backend.gradients import after
from keras_ff.backend.state import Scope, assign

if NAME == "tensorflow":
    import tensorflow as tf
elif NAME == "jax":
    import jax

Turn = Callable[[Tensor], tuple[Any, Any]]


def accumulate(turn: Turn, count: Tensor, earlier: Sequence[Tensor]) -> tuple[Any, Any]:
    """Runs `turn(0)` up to `turn(count - 1)`, each of which returns two trees of tensors.

    Returns the sum of the first trees and the stack of the second. A turn sees the variables as the
    one before left them. No room is taken for the results until `earlier` have been computed.
    """
    if _is_compiling():
        return _in_a_loop(turn, count, earlier)
    sums, rows = None, []
    for index in range(count):
        terms, row = turn(index)
        sums = map_structure(ops.add, sums, terms) if index else terms
        rows.append(row)
        del terms
    return sums, map_structure(lambda *parts: ops.stack(parts), *rows)


def _is_compiling() -> bool:
    if NAME == "jax":
        return isinstance(ops.zeros(()), jax.core.Tracer)
    return NAME == "tensorflow" and not tf.executing_eagerly()


def _in_a_loop(turn: Turn, count: Tensor, earlier: Sequence[Tensor]) -> tuple[Any, Any]:
    # A compiled loop must know beforehand what it carries, so one turn is traced and thrown away.
    assigned: list[keras.Variable] = []

    def rehearse(index: Tensor) -> Any:
        with Scope() as scope:
            found = turn(index)
        assigned[:] = scope.updates()[0]
        return found

    def advance(index: Tensor, state: Any, sums: Any, stacks: Any) -> Any:
        with Scope(list(zip(assigned, state, strict=True))) as scope:
            terms, row = turn(index)
        return (
            index + 1,
            [scope.get_current_value(variable) for variable in assigned],
            map_structure(ops.add, sums, terms),
            [write(stack, index, part) for stack, part in zip(stacks, flatten(row), strict=True)],
        )

    def zeros(shape: Shape, like: Tensor) -> Tensor:
        return ops.broadcast_to(ops.cast(zero, like.dtype), shape)

    zero = after(earlier, ops.zeros((), "float32"))
    if NAME == "jax":
        terms, row = jax.eval_shape(rehearse, 0)
        stacks = [zeros((count, *part.shape), part) for part in flatten(row)]
        write: Any = lambda stack, index, part: stack.at[index].set(part)  # noqa: E731
    else:
        traced = tf.function(rehearse, [tf.TensorSpec((), "int32")], autograph=False)
        terms, row = traced.get_concrete_function().structured_outputs
        stacks = [tf.TensorArray(p.dtype, count, element_shape=p.shape) for p in flatten(row)]
        write = tf.TensorArray.write
    state = [ops.convert_to_tensor(variable.value) for variable in assigned]
    start = 0, state, map_structure(lambda term: zeros(term.shape, term), terms), stacks
    if NAME == "jax":
        _, state, sums, stacks = jax.lax.fori_loop(0, count, lambda _, c: advance(*c), start)
    else:
        _, state, sums, stacks = tf.while_loop(
            lambda index, *_: index < count, advance, start, parallel_iterations=1
        )
        stacks = [stack.stack() for stack in stacks]
    assign(assigned, state)
    return sums, pack_sequence_as(row, stacks)
