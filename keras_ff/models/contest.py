"""Turns the responses of layers into goodness, and goodness into local losses."""

from collections.abc import Iterable
from typing import NamedTuple

import keras
from keras import ops

from keras_ff import backend
from keras_ff.backend import Tensor
from keras_ff.models.base import FFModel
from keras_ff.models.stack import Learners, Response
from keras_ff.utils import tensors


class Contest(NamedTuple):
    """Goodness to be judged, of all FF layers or a span. A sample may fill several rows."""

    #: `(rows, FF layers, candidates)`.
    goodness: Tensor
    #: `(rows,)`.
    weight: Tensor
    #: Further losses by name. Each depends on the weights of one layer at most.
    penalties: dict[str, Tensor]
    #: Those of the last layer, from which the next span goes on.
    activities: Tensor = None
    #: `(rows, candidates)`, one-hot. Without it, the first candidate is the true one.
    truth: Tensor = None


class Judge(FFModel):
    """Scores and judges contests, in training and in validation alike."""

    def _measure(
        self, index: int, activities: Tensor, candidates: int, training: bool = False
    ) -> Tensor:
        """FF layer `index`'s goodness, of shape `(samples, candidates)`."""
        return tensors.unfold(self.ff_layers[index].compute_goodness(activities), candidates)

    def _score(
        self, responses: Iterable[Response], candidates: int, weight: Tensor, learners: Learners
    ) -> Contest:
        """The contest between the rows of responses that belong to each sample."""
        goodness, penalties, layers = [], {}, self.ff_layers
        for index, preactivation, activities in responses:
            layer = layers[index]
            goodness.append(self._measure(index, activities, candidates, index in learners))
            if layer.activity_regularizer is not None:
                total = layer.activity_regularizer(ops.cast(activities, "float32"))
                rows = ops.cast(ops.shape(activities)[0], "float32")
                penalties[f"{layer.name}_activity"] = ops.divide_no_nan(total, rows)
            if layer.peer_normalization and index in learners:
                positives = tensors.unfold(preactivation, candidates)[:, 0]
                penalties[f"{layer.name}_peer"] = layer.peer_loss(positives, weight)
        return Contest(ops.stack(goodness, axis=1), weight, penalties, activities)

    def _judge(
        self, contest: Contest, span: range, known: Tensor, added: Iterable[Tensor]
    ) -> dict[str, Tensor]:
        """This replica's part of the span's losses, by their names in the logs.

        Args:
            known: The goodness from which γ is made, from the first layer on.
            added: Penalties without a name.
        """
        gamma = self.collaboration.gamma(known, self._goodness_scales, span)
        goodness = contest.goodness + gamma
        truth = contest.truth
        if truth is None:
            # Minimising goodness is maximising it with the two roles swapped.
            winner = ops.one_hot(1 if self.minimize_goodness else 0, goodness.shape[-1])
            truth = ops.zeros_like(goodness[:, 0]) + winner
        layers, losses = self.ff_layers, self._losses_of(span)
        named = {
            f"{layers[index].name}_loss": losses[row](truth, goodness[:, row], contest.weight)
            for row, index in enumerate(span)
        }
        named |= {name: share([term]) for name, term in contest.penalties.items()}
        return {"loss": sum(named.values()) + share(added), **named}


def share(penalties: Iterable[Tensor]) -> Tensor:
    """This replica's part of their sum. Keras losses divide by the replicas themselves."""
    return sum(ops.sum(ops.cast(term, "float32")) for term in penalties) / backend.replicas()


def regularization(variables: Iterable[keras.Variable]) -> list[Tensor]:
    return [variable.regularizer(variable.value) for variable in variables if variable.regularizer]
