"""The set-ups of Lorberbom et al., "Layer Collaboration in the Forward-Forward Algorithm"."""

from collections.abc import Sequence
from typing import Any

import keras
from keras import ops

from keras_ff import losses
from keras_ff.backend import Shape, Tensor
from keras_ff.layers import FFDense
from keras_ff.models.ff_classifier import FFClassifier
from keras_ff.negatives import RandomNegatives
from keras_ff.utils import labels
from keras_ff.utils.arguments import register

_WIDTHS = (500, 500, 500)
_LEARNING_RATE = 1e-3


def collaboration_paper(
    input_shape: Shape,
    num_classes: int,
    collaboration: Any = "all",
    schedule: Any = "joint",
    loss: Any = None,
    widths: Sequence[int] = _WIDTHS,
) -> FFClassifier:
    """The paper's network, for pixels from 0 to 255 in batches of 200.

    Unit-length inputs, summed squares, θ = 10, random negatives and Adam at 0.001. We
    could not confirm these settings in the paper; they do reproduce its table. Pass
    `loss="entropy"` for the entropy objective, under which each image is centred.
    `backprop_twin` gives the paper's ordinary baseline.
    """
    layers = [FFDense(width, normalization="unit", goodness="sum_of_squares") for width in widths]
    if isinstance(losses.get(loss), losses.Entropy):
        # Photos that are not centred all point nearly one way. Each layer then favours the same
        # labels for all of them, and this loss gives a label that is far behind no gradient.
        axes = list(range(1, len(input_shape) + 1))
        layers.insert(0, keras.layers.LayerNormalization(axes, center=False, scale=False))
    model = FFClassifier(
        # FF normalises the scale away, but its twin needs it.
        [keras.Input(input_shape), keras.layers.Rescaling(1 / 255), *layers],
        num_classes,
        collaboration=collaboration,
        schedule=schedule,
        negatives="random",
        label_scale=1.0,
    )
    model.compile(
        keras.optimizers.Adam(_LEARNING_RATE), loss or losses.Threshold(10.0), metrics=["accuracy"]
    )
    return model


def collaboration_paper_pairs(
    input_shape: Shape, num_classes: int, widths: Sequence[int] = _WIDTHS
) -> keras.Model:
    """The paper's other baseline: FF's task, learned by backpropagation.

    One network tells (input, true label) pairs from (input, wrong label) pairs. It is
    compiled without metrics, which would have to score every label on every step.
    """
    model = PairScorer(num_classes, widths)
    model(keras.Input(input_shape))
    model.compile(keras.optimizers.Adam(_LEARNING_RATE))
    return model


@register
class PairScorer(keras.Model):
    """Scores (pixels, label) pairs, and predicts the label with the best score."""

    def __init__(self, num_classes: int, widths: Sequence[int], **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.num_classes, self.widths = num_classes, tuple(widths)
        first, *others = widths
        self.image = keras.Sequential(
            [keras.layers.Rescaling(1 / 255), keras.layers.Flatten(), keras.layers.Dense(first)]
        )
        self.label = keras.layers.Dense(first, use_bias=False)
        self.rest = keras.Sequential(
            [
                keras.layers.ReLU(),
                *(keras.layers.Dense(w, "relu") for w in others),
                keras.layers.Dense(1),
            ]
        )
        self.seed_generator = keras.random.SeedGenerator()

    def build(self, input_shape: Shape) -> None:
        self.image.build(input_shape)
        self.label.build((None, None, self.num_classes))
        self.rest.build((None, self.widths[0]))

    def _logits(self, x: Tensor, candidates: Tensor) -> Tensor:
        pairs = self.image(x)[:, None] + self.label(candidates)
        logits = self.rest(ops.reshape(pairs, (-1, self.widths[0])))
        return ops.reshape(logits, (-1, candidates.shape[1]))

    def call(self, x: Tensor) -> Tensor:
        return ops.softmax(self._logits(x, ops.eye(self.num_classes)[None]))

    def compute_loss(
        self,
        x: Tensor,
        y: Tensor,
        y_pred: Tensor,
        sample_weight: Tensor = None,
        training: bool = True,
    ) -> Tensor:
        true = labels.one_hot(y, self.num_classes)
        wrong = RandomNegatives().draw(true, ops.zeros_like, self.seed_generator)
        logits = self._logits(x, ops.stack([true, wrong], axis=1))
        truth = ops.zeros_like(logits) + ops.one_hot(0, 2)
        return losses.Threshold(0.0)(truth, logits, sample_weight)

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "num_classes": self.num_classes, "widths": self.widths}
