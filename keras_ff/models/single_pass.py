"""The classifier that scores every label in one pass."""

import functools
from collections.abc import Sequence
from typing import Any

import keras
from keras import ops

from keras_ff import backend, losses
from keras_ff.backend import Shape, Tensor
from keras_ff.collaboration import NO_PROJECTIONS
from keras_ff.layers import FFLayer
from keras_ff.layers.class_heads import NORMALIZERS, ClassGroups, ClassHead, ClassProjection
from keras_ff.models.batches import Batch
from keras_ff.models.classifier import Classifier
from keras_ff.models.contest import Contest
from keras_ff.models.stack import Learners
from keras_ff.utils.arguments import check_choice, check_count, register

_GROUP_SCALE = 4.0


@register
class SinglePassClassifier(Classifier):
    """Each layer has a goodness for every class, so no label enters and one pass scores all.

    Args:
        layers, num_classes, collaboration, schedule, voters, seed: As for `FFClassifier`.
        head: How class goodness is read from a layer. `"projection"` learns a small matrix, as in
            Mono-Forward (arXiv 2501.09238). `"groups"` gives each class its own units or channels,
            as in CwComp (arXiv 2312.12668).
        regions: A projection reads an image layer in up to this many rows and columns of regions,
            and so sees where things are. With 1 it sees each channel's mean alone.
        head_normalization: How a projection centres and scales what it reads from an image layer:
            `"layer"`, `None`, or `"batch"`, which learns best but needs batches of dozens.

    Examples:
        >>> layers = [keras.Input((4,)), ff.layers.FFDense(16), ff.layers.FFDense(16)]
        >>> ff.SinglePassClassifier(layers, 1000).predict_goodness(np.ones((5, 4))).shape
        (5, 2, 1000)
    """

    _train_rows = 1
    _has_heads = True

    def __init__(
        self,
        layers: Sequence[Any],
        num_classes: int,
        collaboration: Any = "none",
        schedule: Any = "joint",
        voters: Sequence[int] | None = None,
        seed: int | None = None,
        head: str = "projection",
        regions: int = 4,
        head_normalization: str | None = "layer",
        **kwargs: Any,
    ) -> None:
        super().__init__(
            layers,
            num_classes,
            collaboration=collaboration,
            schedule=schedule,
            voters=voters,
            minimize_goodness=False,
            seed=seed,
            **kwargs,
        )
        self.head = check_choice("head", head, ("projection", "groups"))
        if self.collaboration.heads_only and head == "groups":
            raise ValueError(NO_PROJECTIONS)
        self.regions = check_count("regions", regions)
        if head_normalization is not None:
            check_choice("head_normalization", head_normalization, NORMALIZERS)
        self.head_normalization = head_normalization
        self._build_if_declared()

    def build(self, input_shape: Shape) -> None:
        super().build(input_shape)
        self.heads = [self._make_head(layer) for layer in self.ff_layers]

    def _make_head(self, layer: FFLayer) -> ClassHead:
        kind: Any = functools.partial(
            ClassProjection,
            regions=self.regions,
            normalization=self.head_normalization,
            shielded=self.collaboration.heads_only,
        )
        kind = ClassGroups if self.head == "groups" else kind
        head = kind(layer, self.num_classes, name=f"{layer.name}_head")
        head(keras.KerasTensor(layer.output.shape))
        return head

    @property
    def _goodness_scales(self) -> list[float]:
        return [
            layer.typical_goodness(head.size) if self.head == "groups" else 1.0
            for layer, head in zip(self.ff_layers, self.heads, strict=True)
        ]

    def _auto_loss(self, index: int) -> losses.LocalLoss:
        sharpness = _GROUP_SCALE if self.head == "groups" else 1.0
        return losses.GoodnessCrossentropy(sharpness / self._goodness_scales[index])

    def _learning_variables(self, learners: Learners, span: range) -> list[keras.Variable]:
        owned = [
            weight for i in span if i in learners for weight in self.heads[i].trainable_weights
        ]
        return super()._learning_variables(learners, span) + owned

    def _measure(
        self, index: int, activities: Tensor, candidates: int, training: bool = False
    ) -> Tensor:
        return self.heads[index](activities, training=training)

    def compute_goodness(self, x: Tensor) -> Tensor:
        contest = self._score(self._climb(self._enter(self._features(x))), 1, None, ())
        return contest.goodness[:, :, : self.num_classes]

    def _advance(self, index: int, below: Tensor) -> tuple[Tensor, Tensor]:
        drive = self._preactivate(index, below) if index else self._enter(self._features(below))
        activities = self.ff_layers[index].activation(drive)
        return activities, self.heads[index](activities)[:, : self.num_classes]

    def _train_entry(self, batch: Batch, learners: Learners) -> tuple[Tensor, dict[str, Tensor]]:
        return self._enter(self._features(batch.x, learners, batch.weight), learners), {}

    def _train_contest(
        self, batch: Batch, learners: Learners, span: range, below: Tensor = None
    ) -> Contest:
        contest = super()._train_contest(batch, learners, span, below)._replace(truth=batch.labels)
        if not self.collaboration.heads_only:
            return contest
        voting, own = ops.split(contest.goodness, 2, axis=2)
        for row, loss in enumerate(self._losses_of(span)):
            value = loss(batch.labels, own[:, row], batch.weight) * backend.replicas()
            contest.penalties[f"{self.ff_layers[span[row]].name}_own"] = value
        return contest._replace(goodness=voting)

    def _test_contest(self, batch: Batch) -> tuple[Contest, Tensor]:
        contest = self._train_contest(batch, (), range(len(self.ff_layers)))
        return contest, self.vote(contest.goodness)

    def _update_train_metrics(self, batch: Batch, goodness: Tensor) -> None:
        self.compute_metrics(batch.x, batch.y, self.vote(goodness), batch.sample_weight)

    def get_config(self) -> dict[str, Any]:
        config = {
            **super().get_config(),
            "head": self.head,
            "regions": self.regions,
            "head_normalization": self.head_normalization,
        }
        del config["minimize_goodness"]
        return config

    @classmethod
    def from_config(cls, config: dict[str, Any], custom_objects: Any = None) -> Any:
        # Format 0.1 had neither setting.
        return super().from_config(
            {"regions": 1, "head_normalization": None, **config}, custom_objects
        )
