"""The objective without a negative pass: a head on each layer gives every class a goodness."""

from typing import Any

import keras
from keras import ops

from keras_ff import backend, losses
from keras_ff.backend import Tensor
from keras_ff.layers.class_heads import NORMALIZERS, ClassGroups, ClassProjection
from keras_ff.networks.base import Batch
from keras_ff.objectives.base import Response
from keras_ff.objectives.goodness import GoodnessObjective
from keras_ff.objectives.presets import CONVOLUTIONS, PLAIN, Preset
from keras_ff.utils.arguments import check_choice, check_count

_GROUP_SCALE = 4.0


class ClassHeads(GoodnessObjective):
    """`SinglePassClassifier` explains the arguments."""

    num_classes: int

    def __init__(
        self, num_classes: int, head: str, regions: int, normalization: str | None, filters: int
    ) -> None:
        self.num_classes = check_count("num_classes", num_classes, minimum=2)
        self.head = check_choice("head", head, ("projection", "groups"))
        self.regions = check_count("regions", regions)
        if normalization is not None:
            check_choice("head_normalization", normalization, NORMALIZERS)
        self.normalization = normalization
        self.filters = check_count("head_filters", filters, minimum=0)
        if filters and (head == "groups" or regions == 1):
            raise ValueError(
                "`head_filters` convolves the regions that a projection reads. Leave it out, or "
                "pass head='projection' and more than one region."
            )
        self.shields_heads = head == "projection"

    def preset_for(self, loss: Any) -> Preset:
        return CONVOLUTIONS if self.model.network.convolves and self.head == "projection" else PLAIN

    def make_head(self, layer: Any) -> keras.layers.Layer:
        name = f"{layer.name}_head"
        if self.head == "groups":
            return ClassGroups(layer, self.num_classes, name=name)
        return ClassProjection(
            layer,
            self.num_classes,
            regions=self.regions,
            normalization=self.normalization,
            shielded=self.model.collaboration.heads_only,
            filters=0 if layer is self.model.ff_layers[-1] else self.filters,
            name=name,
        )

    def forward(self, block: Any, inputs: Any, batch: Batch) -> Response:
        index, (activity,) = block.index, next(block.respond(inputs, batch))
        goodness = self.model.heads[index](activity.values, training=index in batch.learners)
        penalties = self.peer_penalty(index, activity, 1, batch)
        if self.model.collaboration.heads_only:
            # The layer learns through a second projection, without γ.
            goodness, own = ops.split(goodness, 2, axis=1)
            if batch.targets is not None:
                own_loss = self.loss(index, own, batch) * backend.replicas()
                penalties[f"{block.layer.name}_own"] = own_loss
        return Response(activity.values, [goodness], penalties)

    def loss(self, index: int, scores: Tensor, batch: Batch) -> Tensor:
        return self.local_loss(index)(batch.targets, scores, batch.weight)

    def auto_loss(self, index: int) -> losses.LocalLoss:
        sharpness = _GROUP_SCALE if self.head == "groups" else 1.0
        return losses.GoodnessCrossentropy(sharpness / self.scales()[index])

    def momentum_gain(self) -> float:
        return super().momentum_gain() if self.head == "groups" else 1.0

    def scales(self) -> list[float]:
        return [
            layer.typical_goodness(head.size) if self.head == "groups" else 1.0
            for layer, head in zip(self.model.ff_layers, self.model.heads, strict=True)
        ]
