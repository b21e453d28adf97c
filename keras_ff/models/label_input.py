"""What classifiers share in which the label is an input: embedding and negatives."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import keras
from keras import ops

from keras_ff import backend
from keras_ff import negatives as negative_labels
from keras_ff.backend import Shape, Tensor
from keras_ff.models.batches import Batch
from keras_ff.models.classifier import Classifier
from keras_ff.models.contest import Contest
from keras_ff.models.stack import Learners
from keras_ff.utils import tensors
from keras_ff.utils.arguments import check_number

NO_READOUT = "This model has no read-out. Create an `FFClassifier` with `readout=True`."

# Up to here, Keras's default batch of 32 pays for scoring one sample on every step.
_FEW_CLASSES = 16
_LABELS_AT_ONCE = 32
# Small, so that no label starts out favoured.
_INITIAL_LABEL_SIZE = 0.05


class LabelInputClassifier(Classifier):
    """Adds a label's embedding to the pre-activation of one FF layer."""

    #: The position of that layer, which owns the embedding.
    _label_layer = 0

    def __init__(
        self,
        layers: Sequence[Any],
        num_classes: int,
        negatives: Any,
        label_scale: float,
        **kwargs: Any,
    ) -> None:
        super().__init__(layers, num_classes, **kwargs)
        self._passes = min(self.num_classes, _LABELS_AT_ONCE)
        self.negatives = negative_labels.get(negatives)
        self.label_scale = check_number("label_scale", label_scale, ends="()")

    def build(self, input_shape: Shape) -> None:
        super().build(input_shape)
        limit = _INITIAL_LABEL_SIZE / self.label_scale
        self.label_embedding = self.add_weight(
            name="label_embedding",
            shape=(self.num_classes, self.ff_layers[self._label_layer].output.shape[-1]),
            initializer=keras.initializers.RandomUniform(-limit, limit),
            autocast=False,
        )

    def _learning_variables(self, learners: Learners, span: range) -> list[keras.Variable]:
        owned = [self.label_embedding] if self._label_layer in set(learners) & set(span) else []
        return super()._learning_variables(learners, span) + owned

    def _label(self, preactivation: Tensor, labels: Tensor = None) -> Tensor:
        """Adds `(samples, candidates, classes)` labels, or all; one row a candidate."""
        embedded = ops.multiply(self.label_embedding, self.label_scale)
        if labels is None:
            embedded = embedded[None]
        else:
            embedded = tensors.unfold(ops.matmul(tensors.fold(labels), embedded), labels.shape[1])
        for _ in preactivation.shape[2:]:
            embedded = ops.expand_dims(embedded, 2)
        embedded = ops.cast(embedded, preactivation.dtype)
        return tensors.fold(preactivation[:, None] + embedded)

    def _in_label_chunks(
        self,
        score: Callable[[Tensor, int], Contest],
        depth: int,
        batch: Tensor,
        weight: Tensor = None,
    ) -> Contest:
        """The contest of all labels, in memory that does not grow with their number.

        `score(labels, count)` gives the contest of `depth` layers for some labels.
        """
        chunks = math.ceil(self.num_classes / _LABELS_AT_ONCE)
        if chunks == 1:
            return score(None, self.num_classes)
        size = math.ceil(self.num_classes / chunks)

        def add_chunk(index: Tensor, found: tuple[Tensor, Tensor]) -> tuple[Tensor, Tensor]:
            numbers = ops.minimum(index * size + ops.arange(size), self.num_classes - 1)
            with self._scope() as scope:
                contest = score(ops.one_hot(numbers, self.num_classes)[None], size)
            penalty = sum(map(ops.sum, [*contest.penalties.values(), *scope.losses]), 0.0)
            here = ops.equal(ops.arange(chunks), index)[:, None]
            return ops.where(here, contest.goodness[:, :, None], found[0]), found[1] + penalty

        empty = ops.zeros((ops.shape(batch)[0], depth, chunks, size), "float32")
        goodness, penalty = ops.fori_loop(0, chunks, add_chunk, (empty, ops.zeros((), "float32")))
        goodness = ops.reshape(goodness, (-1, depth, chunks * size))[:, :, : self.num_classes]
        return Contest(goodness, weight, {"activity": penalty / chunks})

    def _draw_pairs(self, labels: Tensor, preactivation: Tensor, readout: Tensor = None) -> Tensor:
        """Each true label and a wrong one: `(samples, 2, classes)`."""

        def beliefs(source: str) -> Tensor:
            if source == "readout":
                if readout is None:
                    raise ValueError(NO_READOUT)
                return ops.stop_gradient(readout)
            layer, loss = (self.ff_layers[self._label_layer], self.local_losses[self._label_layer])
            held = ops.stop_gradient(preactivation)

            def score(candidates: Tensor, count: int) -> Contest:
                activities = layer.activation(self._label(held, candidates))
                return Contest(
                    self._measure(self._label_layer, activities, count)[:, None], None, {}
                )

            with self._scope():
                goodness = self._in_label_chunks(score, 1, held).goodness
            return goodness[:, 0] * (self._sign * loss.logit_scale)

        wrong = self.negatives.draw(labels, beliefs, self.seed_generator)
        return ops.stack([labels, wrong], axis=1)

    def _against_every_label(self, contest: Contest, labels: Tensor) -> Contest:
        """Pairs the true label with each wrong one, which takes chance out of a loss."""
        by_label = ops.transpose(contest.goodness, (0, 2, 1))
        true = ops.sum(by_label * labels[:, :, None], axis=1, keepdims=True)
        pairs = ops.stack([true + ops.zeros_like(by_label), by_label], axis=-1)
        # The pair of the true label with itself keeps shapes fixed, and has no weight.
        weight = contest.weight[:, None] * (1 - labels) / (1 - 1 / self.num_classes)
        return contest._replace(
            goodness=ops.reshape(pairs, (-1, len(self.ff_layers), 2)),
            weight=ops.reshape(weight, (-1,)),
        )

    def _update_train_metrics(self, batch: Batch, goodness: Tensor) -> None:
        """Scores every label for one sample in `2 · classes`: an eighth of a step."""
        period, size = 2 * self.num_classes, ops.shape(batch.weight)[0]
        rows = max(size // period, 1) if isinstance(size, int) else ops.maximum(size // period, 1)
        x, y = batch.x[:rows], batch.y[:rows]
        weight = None if batch.sample_weight is None else batch.sample_weight[:rows]

        def predict() -> Tensor:
            with self._scope():
                return self.call(x)

        if self.num_classes <= _FEW_CLASSES:
            self.compute_metrics(x, y, predict(), weight)
            return
        # Even one sample may be too many for a batch, so some steps score none.
        seen = ops.cast(self._trackers[0].count.value, "int32")
        due = ops.less(ops.mod(seen, period), size)
        blank = batch.labels[:rows]
        predictions = ops.cond(due, predict, lambda: blank)
        with keras.StatelessScope([(v, v.value) for v in self.metrics_variables]):
            self.compute_metrics(x, y, blank, weight)  # Only builds the metrics.
        variables = self.metrics_variables
        before = [ops.copy(variable.value) for variable in variables]
        self.compute_metrics(x, y, predictions, weight)
        backend.assign(
            variables,
            [ops.where(due, new.value, old) for new, old in zip(variables, before, strict=True)],
        )

    def get_config(self) -> dict[str, Any]:
        return {
            **super().get_config(),
            "negatives": keras.saving.serialize_keras_object(self.negatives),
            "label_scale": self.label_scale,
        }
