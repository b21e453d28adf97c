"""A block's step, taken on a few samples at a time. Those few are a micro-batch.

Backprop that accumulates gradients keeps a sum for every weight of the model. Here a block goes
through all micro-batches before the next block starts, so only its own sums exist.
"""

from typing import Any

import keras
from keras import ops

from keras_ff import backend
from keras_ff.backend import Tensor, masks
from keras_ff.networks.base import Batch
from keras_ff.training.block_step import BlockStep, block_step, gamma_for, local_losses
from keras_ff.utils import tensors


def step_in_parts(
    model: Any,
    block: Any,
    inputs: Any,
    batch: Batch,
    variables: list[keras.Variable],
    awaited: list[Tensor],
) -> BlockStep:
    """As `block_step`. Outputs pass between blocks as a stack with one row per micro-batch."""
    objective, size, samples = model.objective, model.micro_batch_size, ops.shape(batch.weight)[0]
    values = [ops.convert_to_tensor(variable.value) for variable in variables]
    count = (samples + size - 1) // size
    filling = ops.cast(count * size, "float32") / ops.cast(samples, "float32")

    def turn(index: Tensor) -> tuple[Any, Any]:
        rows = index * size + ops.arange(size, dtype="int32")
        part = _take(batch, rows % samples)
        # The last micro-batch is filled up with samples that have no weight.
        counted = tensors.by_sample(ops.cast(rows < samples, "float32"), part.weight)
        part = part._replace(weight=part.weight * counted * filling)
        first = block is model.blocks[0]
        given = objective.inputs(part) if first else masks.apply(lambda t: t[index], inputs)
        step = block_step(block, objective, given, part, variables, values)
        backend.assign(*step.state)
        # A loss by step is a mean over the real steps, so a micro-batch counts by how many it has.
        mask = masks.get(step.scores[0])
        share = ops.ones((), "float32") if mask is None else ops.mean(ops.cast(mask, "float32"))
        gamma = gamma_for(model, [*part.below, *step.scores], block.indices)
        _, grads = step.learn(gamma, model.optimizer.scale_loss(share))
        penalties = {name: share * penalty for name, penalty in step.penalties.items()}
        # TensorFlow gives an embedding's gradient as some rows, of an unknown number.
        pairs = zip(grads, variables, strict=True)
        grads = [ops.reshape(backend.densify(grad), variable.shape) for grad, variable in pairs]
        return (share, grads, penalties), masks.split([step.outputs, step.scores])

    (total, *sums), stacks = backend.accumulate(turn, count, awaited)
    scale = ops.divide_no_nan(1.0, total)
    grads, penalties = keras.tree.map_structure(lambda s: s * ops.cast(scale, s.dtype), sums)
    outputs, scores = masks.join(*stacks)
    scores = masks.apply(lambda stack: tensors.fold(stack)[:samples], scores)

    def learn(gamma: list[Tensor], _: Tensor) -> tuple[list[Tensor], list[Tensor]]:
        return local_losses(objective, block.indices, scores, gamma, batch), grads

    return BlockStep(outputs, scores, ([], []), penalties, learn)


def _take(batch: Batch, rows: Tensor) -> Batch:
    names = "x", "y", "targets", "weight", "below"
    parts = masks.apply(lambda t: ops.take(t, rows, axis=0), [getattr(batch, n) for n in names])
    return batch._replace(**dict(zip(names, parts, strict=True)))
