"""The step of one block, whose gradient never leaves it."""

from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import keras
from keras import ops

from keras_ff import backend
from keras_ff.backend import Tensor, masks
from keras_ff.networks.base import Batch
from keras_ff.objectives.base import Objective, stack
from keras_ff.utils import tensors


class BlockStep(NamedTuple):
    outputs: Any
    scores: list[Tensor]
    #: What the block assigned, such as batch statistics, as variables and their new values.
    state: tuple[list[keras.Variable], list[Tensor]]
    #: Further losses by name, and under `"loss"` their sum with those that have no name.
    penalties: dict[str, Tensor]
    #: From γ and the loss's scale to the local losses and the gradients.
    learn: Callable[[list[Tensor], Tensor], tuple[list[Tensor], list[Tensor]]]


def block_step(
    block: Any,
    objective: Objective,
    inputs: Any,
    batch: Batch,
    variables: list[keras.Variable],
    values: list[Tensor],
) -> BlockStep:
    """Runs a block with `values` for the `variables` that learn.

    γ comes second, through `learn`, because it may need the scores of later blocks.
    """
    assigned: list[keras.Variable] = []

    def forward(values: list[Tensor]) -> tuple[list[Tensor], Any]:
        with backend.Scope(list(zip(variables, values, strict=True))) as scope:
            outputs, scores, named = objective.forward(block, inputs, batch)
            penalties = shares(named, scope.losses + regularization(variables))
        assigned[:], state = scope.updates()
        return [*scores, penalties["loss"]], (masks.split([outputs, scores]), state, penalties)

    _, (tree, state, penalties), to_weights = backend.vjp(forward, values)
    outputs, scores = masks.join(*tree)

    def learn(gamma: list[Tensor], scale: Tensor) -> tuple[list[Tensor], list[Tensor]]:
        def losses(free: list[Tensor]) -> tuple[list[Tensor], None]:
            free = masks.join(free, masks.split(scores)[1])
            return local_losses(objective, block.indices, free, gamma, batch), None

        if not variables:
            return losses(scores)[0], []
        found, _, to_scores = backend.vjp(losses, scores)
        return found, to_weights([*to_scores([scale] * len(found)), scale])

    return BlockStep(outputs, scores, (assigned, state), penalties, learn)


def gamma_for(model: Any, known: list[Tensor], indices: range) -> list[Tensor]:
    """γ for some layers, from the scores that are known from the first layer on."""
    objective, collaboration = model.objective, model.collaboration
    if collaboration.mode == "none" or len(known) == 1:
        return [None] * len(indices)
    gamma = collaboration.gamma(stack(known), objective.scales(), indices)
    return [gamma[:, row] if objective.takes_gamma(i) else None for row, i in enumerate(indices)]


def local_losses(
    objective: Objective, indices: range, scores: list[Tensor], gamma: list[Tensor], batch: Batch
) -> list[Tensor]:
    """Each layer's loss on its scores plus its γ, which is `None` where there is none."""
    found = []
    for index, own, others in zip(indices, scores, gamma, strict=True):
        total = own if others is None else masks.attach(own + others, masks.get(own))
        found.append(ops.cast(objective.loss(index, total, batch), "float32"))
    return found


def shares(named: dict[str, Tensor], unnamed: list[Tensor]) -> dict[str, Tensor]:
    """This replica's part of each penalty. Keras losses divide by the replicas themselves."""
    every = {**{name: [term] for name, term in named.items()}, "loss": [*named.values(), *unnamed]}
    return {name: tensors.total(terms) / backend.replicas() for name, terms in every.items()}


def regularization(variables: Iterable[keras.Variable]) -> list[Tensor]:
    return [variable.regularizer(variable.value) for variable in variables if variable.regularizer]
