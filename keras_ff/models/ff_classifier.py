"""The papers' classifier, in which the label enters with the input."""

from collections.abc import Sequence
from typing import Any

import keras
import numpy as np
from keras import ops

from keras_ff.backend import Shape, Tensor
from keras_ff.models.batches import Batch
from keras_ff.models.contest import Contest
from keras_ff.models.label_input import NO_READOUT, LabelInputClassifier
from keras_ff.models.stack import Learners
from keras_ff.utils import tensors
from keras_ff.utils.arguments import register
from keras_ff.utils.normalization import normalize


@register
class FFClassifier(LabelInputClassifier):
    """Learns to give an input more goodness with its true label than with a wrong one.

    From Hinton, "The Forward-Forward Algorithm" (arXiv 2212.13345), with the layer
    collaboration of Lorberbom et al. (arXiv 2305.12393). The label is an embedding
    that is added to the first FF layer's pre-activation, so no feature is overwritten
    and one matrix product serves every label.

    Args:
        layers: FF layers, with plain Keras layers before and between them. The list
            may start with a `keras.Input`.
        num_classes: Labels run from 0 to `num_classes - 1`.
        collaboration: `"none"`, `"previous"`, `"all"` or a `Collaboration`.
        schedule: `"joint"` or a `Layerwise`.
        negatives: `"hard"`, `"random"` or an object from `keras_ff.negatives`.
        voters: The positions, among the FF layers, of those that vote. All by default.
        seed: Seeds the negatives. `keras.utils.set_random_seed` seeds everything.
        minimize_goodness: Give true labels low goodness, and vote for the lowest.
        label_scale: Multiplies the label embedding, and so its learning rate.
        readout: Also train a softmax read-out, for `predict_readout`.

    Shapes: `(samples, ...)` to `(samples, num_classes)` probabilities, which are not
    calibrated.

    Examples:
        >>> x = np.random.default_rng(0).normal(size=(256, 4))
        >>> model = ff.FFClassifier([ff.layers.FFDense(32) for _ in range(2)], num_classes=2)
        >>> model.compile(metrics=["accuracy"])
        >>> _ = model.fit(x, x[:, 0] > 0, epochs=2, verbose=0)
        >>> model.predict_goodness(x).shape
        (256, 2, 2)
    """

    def __init__(
        self,
        layers: Sequence[Any],
        num_classes: int,
        collaboration: Any = "none",
        schedule: Any = "joint",
        negatives: Any = "hard",
        voters: Sequence[int] | None = None,
        seed: int | None = None,
        minimize_goodness: bool = False,
        label_scale: float = 3.0,
        readout: bool = False,
        **kwargs: Any,
    ) -> None:
        super().__init__(
            layers,
            num_classes,
            negatives,
            label_scale,
            collaboration=collaboration,
            schedule=schedule,
            voters=voters,
            minimize_goodness=minimize_goodness,
            seed=seed,
            **kwargs,
        )
        self.readout = None
        if readout:
            self.readout = keras.layers.Dense(
                self.num_classes, kernel_initializer="zeros", dtype="float32", name="readout"
            )
            self._trackers.append(keras.metrics.Mean(name="readout_loss"))
        elif getattr(self.negatives, "source", None) == "readout":
            raise ValueError(NO_READOUT)
        self._build_if_declared()

    def build(self, input_shape: Shape) -> None:
        super().build(input_shape)
        if self.readout is not None:
            shapes = [layer.output.shape for layer in self.ff_layers]
            width = sum(int(np.prod(shape[1:])) for shape in shapes[1:] or shapes)
            self.readout(keras.KerasTensor((None, width)))

    def _learning_variables(self, learners: Learners, span: range) -> list[keras.Variable]:
        variables = super()._learning_variables(learners, span)
        if self.readout is not None and span.start == 0:
            variables += self.readout.trainable_weights
        return variables

    def _score_every_label(self, preactivation: Tensor, weight: Tensor = None) -> Contest:
        def score(labels: Tensor, count: int) -> Contest:
            return self._score(self._climb(self._label(preactivation, labels)), count, weight, ())

        return self._in_label_chunks(score, len(self.ff_layers), preactivation, weight)

    def compute_goodness(self, x: Tensor) -> Tensor:
        return self._score_every_label(self._enter(self._features(x))).goodness

    def _advance(self, index: int, below: Tensor) -> tuple[Tensor, Tensor]:
        if index:
            preactivation = self._preactivate(index, tensors.fold(below))
        else:
            preactivation = self._label(self._enter(self._features(below)))
        activities = self.ff_layers[index].activation(preactivation)
        goodness = self._measure(index, activities, self.num_classes)
        return tensors.unfold(activities, self.num_classes), goodness

    def _train_entry(self, batch: Batch, learners: Learners) -> tuple[Tensor, dict[str, Tensor]]:
        shared = self._enter(self._features(batch.x, learners, batch.weight), learners)
        logits = None if self.readout is None else self._read_out(shared)
        labelled = self._label(shared, self._draw_pairs(batch.labels, shared, logits))
        return labelled, {} if logits is None else {"readout_loss": _crossentropy(logits, batch)}

    def _test_contest(self, batch: Batch) -> tuple[Contest, Tensor]:
        shared = self._enter(self._features(batch.x))
        contest = self._score_every_label(shared, batch.weight)
        if self.readout is not None:
            contest.penalties["readout_loss"] = _crossentropy(self._read_out(shared), batch)
        return self._against_every_label(contest, batch.labels), self.vote(contest.goodness)

    def _read_out(self, preactivation: Tensor) -> Tensor:
        """Class logits from one pass with the neutral label."""
        assert self.readout is not None
        neutral = ops.full((1, 1, self.num_classes), 1 / self.num_classes)
        responses = list(self._climb(self._label(preactivation, neutral)))
        features = [
            normalize(tensors.flatten(ops.stop_gradient(response.activities)), "rms")
            for response in responses[1:] or responses
        ]
        return self.readout(ops.concatenate(features, axis=1))

    def _readout_probabilities(self, x: Tensor) -> Tensor:
        return ops.softmax(self._read_out(self._enter(self._features(x))))

    def predict_readout(self, x: Any, batch_size: int | None = None) -> np.ndarray:
        """Class probabilities from one pass, where `predict` takes one a label."""
        if self.readout is None:
            raise ValueError(NO_READOUT)
        return self._predict_with(self._readout_probabilities, x, batch_size)

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "readout": self.readout is not None}


def _crossentropy(logits: Tensor, batch: Batch) -> Tensor:
    losses = ops.categorical_crossentropy(batch.labels, logits, from_logits=True)
    return ops.divide_no_nan(ops.sum(losses * batch.weight), ops.sum(ops.ones_like(losses)))
