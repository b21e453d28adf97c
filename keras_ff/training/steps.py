"""The one train step and the one test step of every model."""

from collections.abc import Iterator
from typing import Any

import keras
from keras import ops

from keras_ff import backend
from keras_ff.backend import Logs, Tensor, host, masks
from keras_ff.networks.base import Batch
from keras_ff.objectives.base import combine, run, stack
from keras_ff.training import batches, metrics
from keras_ff.training.block_step import (
    BlockStep,
    block_step,
    gamma_for,
    local_losses,
    regularization,
    shares,
)
from keras_ff.training.micro_batches import step_in_parts
from keras_ff.utils import tensors

# Under γ "all", a first pass would cost more time than holding so few blocks costs memory.
_FEW_BLOCKS = 3


def train(model: Any, data: Any) -> Logs:
    """Trains one block after another, and holds one block's activities and gradients at a time."""
    batch, samples = batches.read(model, data)
    batch = batch._replace(training=True, learners=model.plan.learners)
    measured = metrics.compiled(model) is not None
    estimate = model.objective.estimate(batch) if measured else None
    with backend.Scope() as scope, backend.own_seeds(model), backend.fusing(model):
        scores, losses, penalties = _learn(model, batch, scope)
    backend.assign(*scope.updates())
    learning = set(map(id, model.plan.learning_variables()))
    resting = [weight for weight in model.trainable_weights if id(weight) not in learning]
    penalties["loss"] += shares({}, regularization(resting))["loss"]
    host.count(model.steps_done)
    voters = model.schedule.voters(model.voters, len(scores))
    model.vote_scale.assign(float(model.objective.vote_scale(voters)))
    _count_idle_samples(model, scores, samples.count)
    scores, losses = _with_later_blocks(model, batch, scores, losses)
    if measured:
        scored, predictions = estimate or (batch, model.vote(stack(scores)))
        metrics.update(model, scored, predictions, samples.factor)
    return _track(model, losses, penalties, samples.count)


def _learn(model: Any, batch: Batch, scope: backend.Scope) -> tuple[Any, Any, Any]:
    """Updates each block in turn. Returns all scores, losses and penalties."""
    objective, blocks = model.objective, model.plan.started
    updates = backend.optimizers.Updates(model.optimizer)
    scale = model.optimizer.scale_loss(ops.ones((), "float32"))
    scores: list[Tensor] = []
    losses: list[Tensor] = []
    penalties: dict[str, Tensor] = {}
    awaited: list[Tensor] = []
    known = scores

    def forward() -> Iterator[tuple[Any, list[keras.Variable], BlockStep]]:
        inputs = objective.inputs(batch)
        for block in blocks:
            variables = model.plan.learning_variables(block)
            seen, scope.awaited = batch._replace(below=tuple(scores)), awaited
            if model.micro_batch_size:
                step = step_in_parts(model, block, inputs, seen, variables, awaited)
            else:
                values = _after(awaited, variables)
                step = block_step(block, objective, inputs, seen, variables, values)
            backend.assign(*step.state)
            scores.extend(step.scores)
            inputs = step.outputs
            yield block, variables, step

    steps: Any = forward()
    all_ways = model.collaboration.mode == "all"
    if all_ways and len(blocks) > _FEW_BLOCKS:
        # The seeds are not advanced, so the second pass meets the same dropout and negatives.
        with backend.Scope(), host.repeatable(model.seed_generator, model.steps_done):
            known = combine(run(objective, blocks, objective.inputs(batch), batch)).scores
        awaited = known[-1:]
    with host.repeatable(model.seed_generator, model.steps_done):
        for block, variables, step in list(steps) if all_ways and known is scores else steps:
            own_losses, grads = step.learn(gamma_for(model, known, block.indices), scale)
            losses += own_losses
            penalties |= step.penalties | {
                "loss": penalties.get("loss", 0) + step.penalties["loss"]
            }
            if variables:
                with scope.suspended():
                    awaited = updates.apply(grads, variables)
            del grads
    with scope.suspended():
        updates.finish()
    return scores, losses, penalties


def _after(awaited: list[Tensor], variables: list[keras.Variable]) -> list[Tensor]:
    """The variables' values, held back until the block below has freed its memory.

    A compiler would run all blocks forward first, and hold all their activities. Holding back the
    first bias, or any small weight, prevents that at no cost.
    """
    gate = min(variables, key=lambda variable: len(variable.shape) > 1, default=None)
    values = [ops.convert_to_tensor(variable.value) for variable in variables]
    pairs = zip(variables, values, strict=True)
    return [backend.after(awaited, value) if v is gate else value for v, value in pairs]


def test(model: Any, data: Any) -> Logs:
    batch, samples = batches.read(model, data)
    objective = model.objective
    # Nothing leaves the scope, so validation never advances a seed.
    with backend.Scope() as scope:
        _, scores, named = objective.respond(model.plan.started, batch)
        penalties = shares(named, scope.losses + regularization(model.trainable_weights))
    indices = range(len(scores))
    losses = local_losses(objective, indices, scores, gamma_for(model, scores, indices), batch)
    scores, losses = _with_later_blocks(model, batch, scores, losses)
    if metrics.compiled(model) is not None:
        metrics.update(model, batch, model.vote(stack(scores)), samples.factor)
    return _track(model, losses, penalties, samples.count)


def _with_later_blocks(
    model: Any, batch: Batch, scores: list[Tensor], losses: list[Tensor]
) -> tuple[list[Tensor], list[Tensor]]:
    """Gives the blocks that have not started, and so were not run, scores of zero.

    Their losses then count as an untrained block's. Otherwise the total would jump whenever one
    starts, and callbacks such as `EarlyStopping` would take that for a setback.
    """
    later = range(len(scores), len(model.block_names))
    blank = [masks.attach(ops.zeros_like(scores[-1]), masks.get(scores[-1])) for _ in later]
    gamma = gamma_for(model, scores + blank, later) if later else []
    return scores + blank, losses + local_losses(model.objective, later, blank, gamma, batch)


def _count_idle_samples(model: Any, scores: list[Tensor], samples: Tensor) -> None:
    """Counts how long each layer has given all candidates of all samples the same score."""
    if len(scores[0].shape) == 2 and scores[0].shape[1] > 1:
        together = ops.stack(scores, axis=1)
        flat = ops.equal(ops.max(together, axis=(0, 2)), ops.min(together, axis=(0, 2)))
        flat = ops.pad(ops.cast(flat, "float32"), [(0, len(model.block_names) - len(scores))])
        model.idle_samples.assign(flat * (model.idle_samples + samples))


def _track(model: Any, losses: list[Tensor], penalties: dict[str, Tensor], count: Tensor) -> Logs:
    named = {f"{name}_loss": loss for name, loss in zip(model.block_names, losses, strict=True)}
    named |= penalties | {"loss": tensors.total([*losses, penalties["loss"]])}
    for metric in model.metrics:
        if metric.name in named:
            metric.update_state(named[metric.name] * backend.replicas(), sample_weight=count)
    return model.get_metrics_result()
