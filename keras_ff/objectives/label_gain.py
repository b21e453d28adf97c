"""The objective for images: the label is a gain on the activities of every layer."""

from typing import Any

import keras
from keras import ops

from keras_ff.backend import Tensor
from keras_ff.layers.label_gains import LabelGains
from keras_ff.networks.base import Batch
from keras_ff.objectives import presets
from keras_ff.objectives.base import Response
from keras_ff.objectives.goodness import GoodnessObjective
from keras_ff.objectives.label_settings import NO_READOUT, LabelSettings
from keras_ff.utils.arguments import check_count


class LabelGain(GoodnessObjective):
    """A layer should have more goodness under the true label's gain than under a wrong one's.

    The next layer gets the activities without any gain, since a label would only blur their
    features. So the positive and all negatives share one convolution.
    """

    num_classes: int
    readout = None

    def __init__(self, num_classes: int, settings: LabelSettings) -> None:
        self.num_classes = check_count("num_classes", num_classes, minimum=2)
        self.settings = settings

    def preset_for(self, loss: Any) -> presets.Preset:
        return presets.preset_for(self.model.ff_layers, loss, gains=True)

    def make_head(self, layer: Any) -> keras.layers.Layer:
        return LabelGains(layer, self.num_classes, name=f"{layer.name}_label")

    def forward(self, block: Any, inputs: Any, batch: Batch) -> Response:
        index, (activity,) = block.index, next(block.respond(inputs, batch))
        goodness = self.model.heads[index](activity.values, scale=self.model.label_scale)
        return Response(activity.values, [goodness], self.peer_penalty(index, activity, 1, batch))

    def loss(self, index: int, scores: Tensor, batch: Batch) -> Tensor:
        """Each wrong label counts by its chance of being drawn, which spares the drawing."""

        def beliefs(source: str) -> Tensor:
            if source == "readout":
                raise ValueError(NO_READOUT)
            return self.belief(index, ops.stop_gradient(scores))

        chances = self.model.negatives.chances(batch.targets, beliefs) if batch.training else None
        return self.all_pairs_loss(index, scores, batch, chances)
