"""Hinton's objective without labels: a real input has more goodness than a made-up one."""

from typing import Any

import keras
import numpy as np
from keras import ops

from keras_ff import backend, fakes
from keras_ff.backend import Tensor, host
from keras_ff.networks.base import Batch
from keras_ff.objectives.base import Response
from keras_ff.objectives.goodness import GoodnessObjective
from keras_ff.utils import tensors

# Each batch's share in the running mean and variance of the real inputs' goodness.
_USUAL_SHARE = 0.1


class RealOrFake(GoodnessObjective):
    """The candidates are a real and a made-up input, and in a prediction the real one alone."""

    names_one_class = False

    def __init__(self, negatives: Any) -> None:
        self.negatives = negatives if negatives == "given" else fakes.get(negatives)

    def build(self) -> None:
        shape = (len(self.model.block_names), 1)
        self.model.usual_mean = self.model.add_state("usual_mean", 0, "mean", shape)
        self.model.usual_variance = self.model.add_state("usual_variance", 1, "mean", shape)

    def parts(self, index: int) -> list[Any]:
        return []

    def compile(self, loss: Any, has_metrics: bool) -> Any:
        if has_metrics:
            raise ValueError(
                "An encoder has no labels, so it has no metrics. Leave them out, and "
                "judge it by `val_loss` or by a probe on its features."
            )
        return super().compile(loss, has_metrics)

    def check_targets(self, y: Any) -> np.ndarray | None:
        return tensors.to_numpy(_required(y)) if self.negatives == "given" else None

    def read_targets(self, y: Tensor) -> tuple[Tensor, Any]:
        if self.negatives != "given":
            return None, True
        made_up = self.model.network.prepare(_required(y))
        return made_up, tensors.finite(made_up)

    def inputs(self, batch: Batch) -> Tensor:
        if batch.weight is None:
            return batch.x
        made_up, seed = batch.targets, self.model.seed_generator
        if batch.training:
            seed = host.step_seeds(seed)
        else:
            # The same fakes in every validation, which discards this assignment.
            seed.state.assign(np.zeros(2, "int32"))
        if made_up is None:
            made_up = self.negatives(batch.x, seed)
        return tensors.fold(ops.stack([batch.x, ops.cast(made_up, batch.x.dtype)], axis=1))

    def forward(self, block: Any, inputs: Any, batch: Batch) -> Response:
        count, rows = 1, batch
        if batch.weight is not None:
            # The standardiser learns from the real inputs alone.
            real_only = ops.stack([batch.weight, ops.zeros_like(batch.weight)], axis=1)
            count, rows = 2, batch._replace(weight=tensors.fold(real_only))
        (activity,) = next(block.respond(inputs, rows))
        goodness = tensors.unfold(block.layer.compute_goodness(activity.values), count)
        if batch.training:
            self._track_usual(block.index, ops.stop_gradient(goodness[:, :1]), batch.weight)
        penalties = self.peer_penalty(block.index, activity, count, batch)
        return Response(activity.values, [goodness], penalties)

    def loss(self, index: int, scores: Tensor, batch: Batch) -> Tensor:
        return self.pair_loss(index, scores, batch.weight)

    def _track_usual(self, index: int, real: Tensor, weight: Tensor) -> None:
        model = self.model
        any_kept = ops.sign(backend.sum_over_replicas(ops.sum(weight)))
        share = ops.maximum(1 / (model.steps_done + 1), _USUAL_SHARE) * any_kept
        share = share * ops.one_hot(index, len(model.block_names))[:, None]

        def blend(average: keras.Variable, values: Tensor) -> None:
            average.assign_add(share * (tensors.weighted_mean(values, weight) - average))

        blend(model.usual_mean, real)
        blend(model.usual_variance, ops.square(real - model.usual_mean[index]))


def _required(made_up: Any) -> Any:
    if made_up is None:
        raise ValueError("With negatives='given', pass the made-up inputs as `y`.")
    return made_up
