"""The vote, which makes one prediction of all layers' scores."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from keras import ops

from keras_ff.backend import Tensor
from keras_ff.training import data
from keras_ff.utils import tensors
from keras_ff.utils.labels import class_numbers


def check_voters(voters: Sequence[int] | None, depth: int) -> tuple[int, ...]:
    chosen = list(range(depth)) if voters is None else np.ravel(voters).tolist()
    if not chosen or not all(type(i) is int and -depth <= i < depth for i in chosen):
        raise ValueError(
            f"`voters` must list some of the {depth} FF layers or blocks by position, from 0 to "
            f"{depth - 1}; plain layers do not count. Received: voters={voters!r}"
        )
    return tuple(sorted({index % depth for index in chosen}))


def weights(model: Any) -> Tensor:
    """1 for each layer that votes in the present phase, and 0 for the others."""
    depth, schedule = len(model.block_names), model.schedule
    table = np.zeros((schedule.phase(2**31, depth) + 1, depth), "float32")
    for phase, row in enumerate(table):
        row[schedule.voters(model.voters, schedule.learners(phase, depth).stop)] = 1
    # Read from the weight, so that restoring weights restores the vote.
    return ops.take(table, ops.cast(model.phase, "int32"), axis=0)


def total(model: Any, scores: Tensor, voting: Tensor) -> Tensor:
    """The weighted sum of the first layers' scores, on the first layer's scale."""
    rates = model.collaboration.rates(model.objective.scales())[0].astype("float32")
    shares = ops.multiply(voting, rates)[: scores.shape[1]]
    shares = ops.reshape(shares, (-1,) + (1,) * (len(scores.shape) - 2))
    return ops.sum(ops.multiply(scores, shares), axis=1)


def logits(model: Any, scores: Tensor, voting: Tensor) -> Tensor:
    """The vote before its final activation."""
    sign = -1 if model.minimize_goodness else 1
    return total(model, model.objective.votes(scores), voting) * model.vote_scale * sign


def calibrate(model: Any, x: Any, y: Any = None) -> float:
    """Fits `vote_scale` so that the probabilities are right on these validation samples.

    No sample changes its class. The scale is saved with the model, and further training resets
    it. Returns the temperature, which is the old scale over the new.
    """
    from scipy.optimize import minimize_scalar
    from scipy.special import log_softmax

    if model.num_classes is None:
        raise ValueError("Only a classifier's probabilities can be calibrated.")
    source = data.labelled(model, (x, y), 256)
    found = [
        (
            logits(model, model.predict_goodness(x), weights(model)),
            class_numbers(y, model.num_classes),
        )
        for x, y, _ in source.batches()
    ]
    scores, labels = (np.concatenate([*map(tensors.to_numpy, p)]) for p in zip(*found, strict=True))
    # As in Platt's method, targets just short of 1 keep a flawless sample from giving certainty.
    doubt = 1 / (len(labels) + 2)

    def log_loss(log_temperature: float) -> float:
        logs = log_softmax(scores.astype("float64") / np.exp(log_temperature), axis=1)
        return -(1 - doubt) * logs[np.arange(len(labels)), labels].mean() - doubt * logs.mean()

    temperature = float(np.exp(minimize_scalar(log_loss, bounds=(-12, 12), method="bounded").x))
    model.vote_scale.assign(model.vote_scale.numpy() / temperature)
    return temperature
