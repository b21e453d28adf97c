"""Hinton's model that learns without labels."""

from collections.abc import Sequence
from typing import Any

import keras
import numpy as np
from keras import ops

from keras_ff.backend import Tensor
from keras_ff.models import voting
from keras_ff.models.base import FFModel
from keras_ff.networks.base import Batch
from keras_ff.objectives.real_or_fake import RealOrFake
from keras_ff.utils import tensors
from keras_ff.utils.arguments import register, serialize

_FEATURE_WEIGHT = 4.0


@register
class FFEncoder(FFModel):
    """Learns features by telling real inputs from made-up ones.

    From Hinton, "The Forward-Forward Algorithm" (arXiv 2212.13345), section 3.2.
    `predict` gives the features: the voters' activities side by side, each scaled to a
    root mean square of 1. `fit` needs no labels and ignores any that it gets.

    Args:
        layers, collaboration, schedule, seed: As for `FFClassifier`.
        negatives: `"hybrid"` for images, `"shuffled"` for tables, `"auto"` to choose by
            shape, or a function as in `keras_ff.fakes`. With `"given"`, pass your own
            as `y`: `fit(real, made_up)`.
        voters: The FF layers that give the features and the anomaly score.
        minimize_goodness: Give real inputs low goodness. That can find anomalies in a table
            better, and learns worse features.

    Examples:
        >>> x = np.random.default_rng(0).normal(size=(64, 4))
        >>> encoder = ff.FFEncoder([ff.layers.FFDense(16), ff.layers.FFDense(8)])
        >>> encoder.compile()
        >>> _ = encoder.fit(x, verbose=0)
        >>> encoder.predict(x, verbose=0).shape, encoder.anomaly_score(x).shape
        ((64, 24), (64,))
    """

    def __init__(
        self,
        layers: Sequence[Any],
        collaboration: Any = "none",
        schedule: Any = "joint",
        negatives: Any = "auto",
        voters: Sequence[int] | None = None,
        seed: int | None = None,
        minimize_goodness: bool = False,
        **kwargs: Any,
    ) -> None:
        objective = RealOrFake(negatives)
        super().__init__(
            layers, objective, collaboration, schedule, voters, seed, minimize_goodness, **kwargs
        )

    @property
    def negatives(self) -> Any:
        return self.objective.negatives

    def call(self, x: Tensor) -> Tensor:
        return self.compute_features(x)

    def anomaly_score(self, x: Any, batch_size: int | None = None) -> np.ndarray:
        """How far each sample lies from the real inputs. Higher is stranger.

        One part is each voter's squared z-score of goodness, against the last batches of training.
        The other is the mean squared distance of the standardised features from their centres,
        because the layers see those clipped, and never see a feature that was constant.
        """
        return self._predictor(self._anomaly, x, batch_size)

    def _anomaly(self, x: Tensor) -> Tensor:
        distance = ops.square(self.compute_goodness(x) - self.usual_mean)
        by_layer = ops.divide_no_nan(distance, self.usual_variance.value)[:, :, 0]
        voters = voting.weights(self)
        score = ops.sum(by_layer * voters, axis=1)
        if self.standardizer is None:
            return score
        features = self.blocks[0].feed(self.network.prepare(x), Batch(None))
        return score + _FEATURE_WEIGHT * ops.sum(voters) * self.standardizer.strangeness(features)

    def make_negatives(self, x: Any, given: Any = None) -> np.ndarray:
        """Made-up inputs for an array of real ones, as in training. They are always the same."""
        self.check_inputs(x)
        if self.negatives == "given":
            return self.objective.check_targets(given)
        network, origin = self.network, self.network.origin
        real = network.prepare(network.convert(network.inputs.arrays(x)))
        made_up = tensors.to_numpy(self.negatives(real, keras.random.SeedGenerator(0)))
        return made_up if origin is None else made_up + origin.numpy().astype("float64")

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "negatives": serialize(self.negatives)}
