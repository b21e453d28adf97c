"""What the objectives share whose scores are goodness."""

from typing import Any

import numpy as np
from keras import ops

from keras_ff import losses
from keras_ff.backend import Tensor, masks
from keras_ff.networks.base import Batch
from keras_ff.networks.layer_block import Activity
from keras_ff.objectives.base import Objective
from keras_ff.utils import labels, tensors
from keras_ff.utils.class_metrics import class_arguments


class GoodnessObjective(Objective):
    """Scores are `(samples, candidates)` goodness, under a loss from `keras_ff.losses`."""

    names_one_class = True

    def auto_loss(self, index: int) -> losses.LocalLoss:
        """What `loss="auto"` stands for."""
        return self.model.ff_layers[index].auto_loss

    def compile(self, loss: Any, has_metrics: bool) -> Any:
        return losses.get(loss) or "auto"

    def local_loss(self, index: int) -> losses.LocalLoss:
        """A layer's loss, with every open setting filled in."""
        model = self.model
        loss = (
            model.ff_layers[index].loss
            or losses.get(model.loss if model.compiled else None)
            or self.auto_loss(index)
        )
        if not isinstance(loss, losses.Threshold):
            return loss
        scales = self.scales()
        own = np.maximum(scales, model.preset.least_threshold)
        return losses.with_threshold(
            loss, own[index], model.collaboration.shares(scales)[index] @ own
        )

    def pair_loss(self, index: int, goodness: Tensor, weight: Tensor) -> Tensor:
        """The loss of `(rows, 2)` goodness, in which the positive comes first."""
        # Minimising goodness is maximising it with the two roles swapped.
        truth = ops.zeros_like(goodness) + ops.one_hot(int(self.model.minimize_goodness), 2)
        return self.local_loss(index)(truth, goodness, weight)

    def all_pairs_loss(
        self, index: int, goodness: Tensor, batch: Batch, shares: Tensor = None
    ) -> Tensor:
        """The mean loss of the true label against each wrong one, by `shares` or all alike."""
        count = goodness.shape[1]
        shares = (1 - batch.targets) / (count - 1) if shares is None else shares
        # The true label's pair with itself keeps shapes fixed, and has no weight.
        true = ops.sum(goodness * batch.targets, axis=1, keepdims=True) + ops.zeros_like(goodness)
        pairs = ops.reshape(ops.stack([true, goodness], axis=-1), (-1, 2))
        return self.pair_loss(index, pairs, ops.ravel(batch.weight[:, None] * shares * count))

    def belief(self, index: int, goodness: Tensor) -> Tensor:
        """The logits that a layer's goodness stands for."""
        sign = -1 if self.model.minimize_goodness else 1
        if self.model.preset.log_scale:
            return ops.log(goodness + 1e-7) * (sign * self.model.preset.log_scale)
        return goodness * (sign * self.local_loss(index).logit_scale)

    def peer_penalty(
        self, index: int, activity: Activity, candidates: int, batch: Batch
    ) -> dict[str, Tensor]:
        """Peer normalisation, which follows the positives: the first row of each sample."""
        layer = self.model.ff_layers[index]
        if not (layer.peer_normalization and index in batch.learners):
            return {}
        first = masks.apply(lambda t: tensors.unfold(t, candidates)[:, 0], activity.preactivation)
        return {f"{layer.name}_peer": layer.peer_loss(first, batch.weight)}

    def scales(self) -> list[float]:
        return [layer.goodness_scale for layer in self.model.ff_layers]

    @property
    def _by_ratio(self) -> bool:
        """Whether only the ratios of each layer's goodness have a meaning."""
        return self.model.preset.log_scale > 0 and self.model.collaboration.mode == "none"

    def votes(self, scores: Tensor) -> Tensor:
        votes = ops.log(ops.add(scores, 1e-7)) if self._by_ratio else scores
        model, depth = self.model, len(self.model.block_names)
        ranks = np.arange(1, scores.shape[1] + 1, dtype="float32")[:, None]
        if model.collaboration.mode != "none":
            return votes
        if model.preset.favours_last and len(model.voters) == depth:
            return ops.multiply(votes, ranks * 2 / (depth + 1))
        return ops.divide(votes, ranks**2) if model.preset.favours_first else votes

    def momentum_gain(self) -> float:
        # A mean over the units divides each gradient by their number.
        return self.model.preset.momentum_gain * self.model.ff_layers[0].output.shape[-1] / 500

    def vote_scale(self, voters: list[int]) -> float:
        rates = self.model.collaboration.rates(self.scales())[0]
        scale = np.mean([self.local_loss(i).logit_scale / rates[i] for i in voters])
        return (self.model.preset.log_scale if self._by_ratio else scale) * super().vote_scale(
            voters
        )

    def predict(self, vote: Tensor) -> Tensor:
        return ops.softmax(vote)

    def check_targets(self, y: Any) -> np.ndarray | None:
        assert self.num_classes is not None
        labels.class_numbers(y, self.num_classes)
        y = tensors.to_numpy(y)
        return y.astype("int32") if y.dtype == bool else y

    def read_targets(self, y: Tensor) -> tuple[Tensor, Tensor]:
        assert self.num_classes is not None
        one_hot = labels.one_hot(y, self.num_classes)
        return one_hot, ops.sum(one_hot, axis=1) > 0

    def metric_arguments(self, metric: Any, batch: Batch, predictions: Tensor) -> tuple[Any, Any]:
        return class_arguments(metric, batch.y, batch.targets, predictions)
