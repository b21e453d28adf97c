"""The papers' classifier, in which the label enters with the input."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from keras import ops

from keras_ff.backend import Tensor
from keras_ff.layers.label_gains import EXPONENTS
from keras_ff.models.base import FFModel
from keras_ff.networks.base import Batch
from keras_ff.networks.chain import Chain
from keras_ff.objectives.label_gain import LabelGain
from keras_ff.objectives.label_input import LabelInput
from keras_ff.objectives.label_settings import NO_READOUT, LabelSettings
from keras_ff.utils.arguments import check_choice, register


@register
class FFClassifier(FFModel):
    """Learns to give an input more goodness with its true label than with a wrong one.

    From Hinton, "The Forward-Forward Algorithm" (arXiv 2212.13345), with the layer
    collaboration of Lorberbom et al. (arXiv 2305.12393). The label is a learned embedding, so no
    feature is overwritten and one matrix product serves every label.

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
        label_as: `"input"` adds the embedding in the first FF layer, whose activities carry it up.
            `"gain"` multiplies each layer's activities by an embedding of that layer's own, which
            differs by position, and passes them up without it. `"auto"` is `"gain"` if there is a
            2-D convolution, no read-out and no goodness function of your own.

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
        label_as: str = "auto",
        **kwargs: Any,
    ) -> None:
        chain = Chain(layers)
        settings = LabelSettings(negatives, label_scale, readout)
        objective: Any = (
            LabelGain(num_classes, settings)
            if _takes_gains(chain, readout, label_as)
            else LabelInput(num_classes, settings, readout=readout)
        )
        chain.owned["readout"] = objective.readout
        super().__init__(
            chain, objective, collaboration, schedule, voters, seed, minimize_goodness, **kwargs
        )

    label_scale = property(lambda self: self.objective.settings.label_scale(self.preset))
    negatives = property(lambda self: self.objective.settings.negatives(self.preset))

    def _readout_probabilities(self, x: Tensor) -> Tensor:
        return ops.softmax(self.objective.readout_logits(Batch(self.network.prepare(x))))

    def predict_readout(self, x: Any, batch_size: int | None = None) -> np.ndarray:
        """Class probabilities from one pass, where `predict` takes one for each label."""
        if self.readout is None:
            raise ValueError(NO_READOUT)
        return self._predictor(self._readout_probabilities, x, batch_size)

    def get_config(self) -> dict[str, Any]:
        own: dict[str, Any] = {"num_classes": self.num_classes, "readout": self.readout is not None}
        own["label_as"] = "gain" if isinstance(self.objective, LabelGain) else "input"
        return {**super().get_config(), **self.objective.settings.get_config(), **own}


def _takes_gains(chain: Chain, readout: bool, label_as: str) -> bool:
    possible = not readout and all(link.layer.goodness in EXPONENTS for link in chain.links)
    if check_choice("label_as", label_as, ("auto", "input", "gain")) == "gain" and not possible:
        raise ValueError(
            "label_as='gain' needs goodness functions from `keras_ff.goodness`, and scores all "
            "labels at once without a read-out. Leave out `readout`, or pass label_as='input'."
        )
    return label_as == "gain" or (label_as == "auto" and possible and chain.convolves)
