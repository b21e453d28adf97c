"""The classifier that scores every label in one pass."""

from collections.abc import Sequence
from typing import Any

from keras_ff.models.base import FFModel
from keras_ff.objectives.class_heads import ClassHeads
from keras_ff.utils.arguments import register


@register
class SinglePassClassifier(FFModel):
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
        head_filters: If not 0, the projection of each image layer below the top reads a small
            convolution with so many filters. It costs time, and makes deep stacks more accurate.

    Examples:
        >>> layers = [keras.Input((4,)), ff.layers.FFDense(16), ff.layers.FFDense(16)]
        >>> ff.SinglePassClassifier(layers, 1000).predict_goodness(np.ones((5, 4))).shape
        (5, 2, 1000)
    """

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
        head_filters: int = 0,
        **kwargs: Any,
    ) -> None:
        objective = ClassHeads(num_classes, head, regions, head_normalization, head_filters)
        super().__init__(layers, objective, collaboration, schedule, voters, seed, **kwargs)
        self.head, self.head_normalization = head, head_normalization
        self.regions, self.head_filters = objective.regions, objective.filters

    def get_config(self) -> dict[str, Any]:
        names = "num_classes", "head", "regions", "head_normalization", "head_filters"
        return {**super().get_config(), **{name: getattr(self, name) for name in names}}
