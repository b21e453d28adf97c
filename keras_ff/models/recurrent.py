"""Hinton's classifier with top-down input."""

from collections.abc import Sequence
from typing import Any

from keras_ff.layers import FFDense
from keras_ff.models.base import FFModel
from keras_ff.networks.chain import Chain
from keras_ff.networks.recurrent import RecurrentBlock
from keras_ff.objectives.label_input import LabelInput
from keras_ff.objectives.label_settings import LabelSettings
from keras_ff.utils.arguments import check_count, check_number, register


@register
class RecurrentFFClassifier(FFModel):
    """Each layer reads the layers below and above it; the label is above the last.

    From Hinton, "The Forward-Forward Algorithm" (arXiv 2212.13345), section 3.4. One
    bottom-up pass without the label starts the layers off. Then all update at once, as
    `damping·old + (1−damping)·new`. Every step is trained, and no gradient passes
    between layers or between steps.

    Args:
        layers: `FFDense` layers, with plain layers only before them.
        num_classes, collaboration, negatives, voters, seed, minimize_goodness, label_scale:
            As for `FFClassifier`.
        steps: The number of updates in training.
        scored_steps: The updates, counted from 1, whose mean goodness predicts. The
            label comes down one layer per step.
        damping: The share of its old activities that a layer keeps.

    Examples:
        >>> layers = [keras.Input((4,)), ff.layers.FFDense(16), ff.layers.FFDense(16)]
        >>> ff.RecurrentFFClassifier(layers, num_classes=3).predict_goodness(np.ones((5, 4))).shape
        (5, 2, 3)
    """

    def __init__(
        self,
        layers: Sequence[Any],
        num_classes: int,
        collaboration: Any = "none",
        negatives: Any = "auto",
        voters: Sequence[int] | None = None,
        seed: int | None = None,
        minimize_goodness: bool = False,
        label_scale: float | str = "auto",
        steps: int = 8,
        scored_steps: Sequence[int] = (3, 4, 5),
        damping: float = 0.3,
        **kwargs: Any,
    ) -> None:
        chain = Chain(layers)
        connected = chain.layers[len(chain.links[0].plain) :]
        if not all(isinstance(layer, FFDense) for layer in connected):
            raise ValueError(
                "A recurrent model connects `FFDense` layers directly. Put any other "
                f"layer before them. Received: {[type(a).__name__ for a in chain.layers]}"
            )
        steps = check_count("steps", steps)
        scored = tuple(check_count("scored_steps", step) for step in scored_steps)
        if not scored or max(scored) > steps:
            raise ValueError(
                f"`scored_steps` must list some steps from 1 to steps={steps}. "
                f"Received: scored_steps={scored_steps}"
            )
        block = RecurrentBlock(chain.links, steps, scored, check_number("damping", damping, high=1))
        chain.blocks, chain.owned["top_down"] = [block], block.top_down
        objective = LabelInput(
            num_classes, LabelSettings(negatives, label_scale), len(connected) - 1
        )
        objective.connections = dict(enumerate(block.top_down))
        super().__init__(
            chain, objective, collaboration, "joint", voters, seed, minimize_goodness, **kwargs
        )
        self.steps, self.scored_steps, self.damping = steps, scored, block.damping

    label_scale = property(lambda self: self.objective.settings.label_scale(self.preset))
    negatives = property(lambda self: self.objective.settings.negatives(self.preset))

    def get_config(self) -> dict[str, Any]:
        own = {
            "num_classes": self.num_classes,
            "steps": self.steps,
            "scored_steps": list(self.scored_steps),
            "damping": self.damping,
        }
        return {**super().get_config(), **self.objective.settings.get_config(), **own}
