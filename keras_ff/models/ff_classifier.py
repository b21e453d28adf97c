"""The papers' classifier, in which the label enters with the input."""

from collections.abc import Sequence
from operator import attrgetter
from typing import Any

import numpy as np
from keras import ops

from keras_ff.backend import Tensor
from keras_ff.models.base import FFModel
from keras_ff.networks.base import Batch
from keras_ff.networks.chain import Chain
from keras_ff.objectives.label_input import NO_READOUT, LabelInput
from keras_ff.utils.arguments import register


@register
class FFClassifier(FFModel):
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
        negatives: `"hard"`, `"random"` or an object from `keras_ff.negatives`. `"auto"` is hard,
            with some drawn at random under the threshold and entropy losses.
        voters: The positions, among the FF layers, of those that vote. All by default.
        seed: Seeds the negatives. `keras.utils.set_random_seed` seeds everything.
        minimize_goodness: Give true labels low goodness, and vote for the lowest.
        label_scale: Multiplies the label embedding, and so its learning rate. `"auto"` follows
            from the loss.
        readout: Also train a softmax read-out, for `predict_readout`.

    Shapes: `(samples, ...)` to `(samples, num_classes)` probabilities, which mean
    what they say after `calibrate`.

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
        negatives: Any = "auto",
        voters: Sequence[int] | None = None,
        seed: int | None = None,
        minimize_goodness: bool = False,
        label_scale: float | str = "auto",
        readout: bool = False,
        **kwargs: Any,
    ) -> None:
        chain = Chain(layers)
        objective = LabelInput(num_classes, negatives, label_scale, readout=readout)
        chain.owned["readout"] = objective.readout
        super().__init__(
            chain, objective, collaboration, schedule, voters, seed, minimize_goodness, **kwargs
        )

    label_scale = property(attrgetter("objective.label_scale"))
    negatives = property(attrgetter("objective.negatives"))

    def _readout_probabilities(self, x: Tensor) -> Tensor:
        return ops.softmax(self.objective.readout_logits(Batch(self.network.prepare(x))))

    def predict_readout(self, x: Any, batch_size: int | None = None) -> np.ndarray:
        """Class probabilities from one pass, where `predict` takes one for each label."""
        if self.readout is None:
            raise ValueError(NO_READOUT)
        return self._predictor(self._readout_probabilities, x, batch_size)

    def get_config(self) -> dict[str, Any]:
        config = {**super().get_config(), **self.objective.arguments()}
        return {**config, "readout": self.readout is not None}
