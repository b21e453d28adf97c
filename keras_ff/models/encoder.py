"""Hinton's model that learns without labels."""

from collections.abc import Sequence
from typing import Any

import keras
import numpy as np
from keras import ops

from keras_ff import backend, fakes
from keras_ff.backend import Tensor
from keras_ff.models.batches import Batch
from keras_ff.models.contest import Contest
from keras_ff.models.stack import Learners
from keras_ff.models.trainer import FFTrainer
from keras_ff.utils import tensors
from keras_ff.utils.arguments import register
from keras_ff.utils.normalization import normalize

_USUAL_SHARE = 0.1


@register
class FFEncoder(FFTrainer):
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
        super().__init__(layers, collaboration, schedule, voters, minimize_goodness, seed, **kwargs)
        self.negatives = negatives if negatives == "given" else fakes.get(negatives)
        self.usual_mean = self._add_state("usual_mean", 0, "mean", (len(self.ff_layers), 1))
        self.usual_variance = self._add_state("usual_variance", 1, "mean", (len(self.ff_layers), 1))
        self._build_if_declared()

    def compile(self, *args: Any, **kwargs: Any) -> None:
        """As for the classifiers, but without metrics: there are no labels to meet."""
        if kwargs.get("metrics") or kwargs.get("weighted_metrics"):
            raise ValueError(
                "An encoder has no labels, so it has no metrics. Leave them out, and "
                "judge it by `val_loss` or by a probe on its features."
            )
        super().compile(*args, **kwargs)

    def call(self, x: Tensor) -> Tensor:
        responses = list(self._climb(self._enter(self._features(x))))
        features = [tensors.flatten(responses[i].activities) for i in self.voters]
        return ops.concatenate([normalize(part, "rms") for part in features], axis=1)

    def compute_goodness(self, x: Tensor) -> Tensor:
        return self._score(self._climb(self._enter(self._features(x))), 1, None, ()).goodness

    def anomaly_score(self, x: Any, batch_size: int | None = None) -> np.ndarray:
        """How far each sample's goodness lies from that of real inputs. Higher is stranger.

        It is the sum over the voters of the squared z-score of goodness, against the last
        batches of training. Both directions count, because an input far outside the data excites
        a layer more than any real one.
        """
        return self._predict_with(self._anomaly, x, batch_size)

    def _anomaly(self, x: Tensor) -> Tensor:
        distance = ops.square(self.compute_goodness(x) - self.usual_mean)
        scores = ops.divide_no_nan(distance, self.usual_variance.value)
        # Z-scores have no units, so there is nothing to rescale.
        return self.sum_votes(ops.divide(scores, self._vote_rates.astype("float32")[:, None]))[:, 0]

    def _observe(self, batch: Batch, goodness: Tensor) -> None:
        """Updates the running mean and variance of the real inputs' goodness."""
        real, weight = goodness[:, :, 0], batch.weight
        any_kept = ops.sign(backend.sum_over_replicas(ops.sum(weight)))
        share = ops.maximum(1 / (self.steps_done + 1), _USUAL_SHARE) * any_kept

        def blend(average: keras.Variable, values: Tensor) -> None:
            average.assign_add(share * (tensors.weighted_mean(values, weight)[:, None] - average))

        blend(self.usual_mean, real)
        blend(self.usual_variance, ops.square(real - self.usual_mean[:, 0]))

    def make_negatives(self, x: Any, given: Any = None) -> np.ndarray:
        """Made-up inputs for an array of real ones, as in training. They are always the same."""
        self.check_inputs(x)
        if self.negatives == "given":
            return tensors.to_numpy(_required(given))
        real = self._prepare(tensors.to_numpy(x))
        return tensors.to_numpy(self.negatives(real, keras.random.SeedGenerator(0)))

    def _train_entry(self, batch: Batch, learners: Learners) -> tuple[Tensor, dict[str, Tensor]]:
        real, weight = self._prepare(batch.x), batch.weight
        if self.negatives != "given":
            # A sample that was left out must not come back as part of a fake.
            kept = tensors.by_sample(weight > 0, real)
            donors = ops.where(kept, real, ops.take(real, ops.argmax(weight), axis=0))
            made_up = self.negatives(donors, self.seed_generator)
        else:
            made_up = self._prepare(batch.y)
        pairs = tensors.fold(ops.stack([real, made_up], axis=1))
        real_only = tensors.fold(ops.stack([weight, ops.zeros_like(weight)], axis=1))
        return self._enter(self._features(pairs, learners, real_only), learners), {}

    def _test_contest(self, batch: Batch) -> tuple[Contest, Tensor]:
        # The same fakes in every epoch. The step discards this assignment.
        self.seed_generator.state.assign(np.zeros(2, "int32"))
        return self._train_contest(batch, (), range(len(self.ff_layers))), None

    def _checked_y(self, y: Any) -> np.ndarray | None:
        return tensors.to_numpy(_required(y)) if self.negatives == "given" else None

    def _read(self, data: Any) -> Batch:
        batch = super()._read(data)
        if self.negatives != "given":
            return batch
        fake = super()._read((_required(batch.y), None, batch.weight))
        return batch._replace(y=fake.x, weight=fake.weight, skipped=batch.skipped + fake.skipped)

    def get_config(self) -> dict[str, Any]:
        negatives = keras.saving.serialize_keras_object(self.negatives)
        return {**super().get_config(), "negatives": negatives}


def _required(made_up: Any) -> Any:
    if made_up is None:
        raise ValueError("With negatives='given', pass the made-up inputs as `y`.")
    return made_up
