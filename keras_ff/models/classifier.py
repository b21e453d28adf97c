"""What all classifiers share: the vote."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from keras import ops

from keras_ff.backend import Tensor
from keras_ff.models.batches import Batch
from keras_ff.models.trainer import FFTrainer
from keras_ff.utils import tensors
from keras_ff.utils.arguments import check_count
from keras_ff.utils.labels import class_numbers


class Classifier(FFTrainer):
    """An FF model whose candidates are labels."""

    num_classes: int

    def __init__(self, layers: Sequence[Any], num_classes: int, **kwargs: Any) -> None:
        super().__init__(layers, **kwargs)
        self.num_classes = check_count("num_classes", num_classes, minimum=2)
        self.vote_scale = self._add_state("vote_scale", 1)

    def call(self, x: Tensor) -> Tensor:
        return self.vote(self.compute_goodness(x))

    def vote(self, goodness: Tensor) -> Tensor:
        """Class probabilities from goodness of shape `(samples, FF layers, classes)`."""
        total = self.sum_votes(goodness)
        return ops.softmax(total * self.vote_scale * self._sign)

    def _checked_y(self, y: Any) -> np.ndarray:
        class_numbers(y, self.num_classes)
        y = tensors.to_numpy(y)
        return y.astype("int32") if y.dtype == bool else y

    def _observe(self, batch: Batch, goodness: Tensor) -> None:
        if "compile_metrics" in self.metrics_names:
            self._update_train_metrics(batch, goodness)

    def _update_train_metrics(self, batch: Batch, goodness: Tensor) -> None:
        raise NotImplementedError

    def _advance(self, index: int, below: Tensor) -> tuple[Tensor, Tensor]:
        """One FF layer's activities by sample, and its `(samples, classes)` goodness.

        `below` is what this gave for the layer before, or the inputs.
        """
        raise NotImplementedError

    def _train_on(self, data: Any) -> Any:
        logs = super()._train_on(data)
        # Without γ each voter accounts for the whole log-odds, so they are averaged.
        scales = [loss.logit_scale for loss in self.local_losses] / self._vote_rates
        scale = scales[list(self.voters)].mean()
        alone = self.collaboration.mode == "none"
        self.vote_scale.assign(float(scale / len(self.voters) if alone else scale))
        return logs

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "num_classes": self.num_classes}
