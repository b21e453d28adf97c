"""Hinton's classifier with top-down input."""

from collections.abc import Iterator, Sequence
from typing import Any

import keras
from keras import ops

from keras_ff.backend import Shape, Tensor
from keras_ff.layers import FFDense
from keras_ff.models.batches import Batch
from keras_ff.models.contest import Contest
from keras_ff.models.label_input import LabelInputClassifier
from keras_ff.models.stack import Learners, Response
from keras_ff.utils.arguments import check_count, check_number, register
from keras_ff.utils.normalization import normalize


@register
class RecurrentFFClassifier(LabelInputClassifier):
    """Each layer reads the layers below and above it; the label is above the last.

    From Hinton, "The Forward-Forward Algorithm" (arXiv 2212.13345), section 3.4. One
    bottom-up pass without the label starts the layers off. Then all update at once, as
    `damping·old + (1−damping)·new`. Every step is trained, and no gradient passes
    between layers or between steps.

    Args:
        layers: `FFDense` layers, with plain layers only before them.
        num_classes, collaboration, negatives, voters, seed, minimize_goodness,
            label_scale: As for `FFClassifier`.
        steps: The number of updates in training.
        scored_steps: The updates, counted from 1, whose mean goodness predicts. The
            label comes down one layer a step.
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
        negatives: Any = "hard",
        voters: Sequence[int] | None = None,
        seed: int | None = None,
        minimize_goodness: bool = False,
        label_scale: float = 3.0,
        steps: int = 8,
        scored_steps: Sequence[int] = (3, 4, 5),
        damping: float = 0.3,
        **kwargs: Any,
    ) -> None:
        super().__init__(
            layers,
            num_classes,
            negatives,
            label_scale,
            collaboration=collaboration,
            schedule="joint",
            voters=voters,
            minimize_goodness=minimize_goodness,
            seed=seed,
            **kwargs,
        )
        if not all(isinstance(layer, FFDense) for layer in self.chain[self._ff_positions[0] :]):
            raise ValueError(
                "A recurrent model connects `FFDense` layers directly. Put any other "
                f"layer before them. Received: {[type(a).__name__ for a in self.chain]}"
            )
        self.steps = check_count("steps", steps)
        self.scored_steps = tuple(check_count("scored_steps", step) for step in scored_steps)
        if not self.scored_steps or max(self.scored_steps) > self.steps:
            raise ValueError(
                f"`scored_steps` must list some steps from 1 to steps={steps}. "
                f"Received: scored_steps={scored_steps}"
            )
        self.damping = check_number("damping", damping, high=1)
        self._label_layer = len(self.ff_layers) - 1
        self.top_down = [
            keras.layers.Dense(
                layer.units, use_bias=False, dtype=layer.dtype_policy, name=f"{layer.name}_top_down"
            )
            for layer in self.ff_layers[:-1]
        ]
        self._build_if_declared()

    def build(self, input_shape: Shape) -> None:
        super().build(input_shape)
        for connection, above in zip(self.top_down, self.ff_layers[1:], strict=True):
            connection(keras.KerasTensor((None, above.units)))

    def _learning_variables(self, learners: Learners, span: range) -> list[keras.Variable]:
        kernels = [c.kernel for i, c in enumerate(self.top_down) if i in learners]
        return super()._learning_variables(learners, span) + kernels

    def _start(
        self, batch_x: Tensor, learners: Learners = (), weight: Tensor = None
    ) -> list[Response]:
        """The bottom-up pass, which all labels share."""
        features = self._features(batch_x, learners, weight)
        return list(self._climb(self._enter(features, learners), learners))

    def _settle(
        self, start: list[Response], labels: Tensor, steps: int
    ) -> Iterator[list[Response]]:
        """All layers' responses after each step, with one row a candidate."""
        candidates = self.num_classes if labels is None else labels.shape[1]
        state = [response.activities for response in start]
        drives = [response.preactivation for response in start]

        def widen(tensor: Tensor) -> Tensor:
            return ops.repeat(tensor, candidates, axis=0)

        # The first step reads only the shared pass, so it needs one row a sample.
        shared = [drive + self._from_above(index, state) for index, drive in enumerate(drives[:-1])]
        preactivations = [*map(widen, shared), self._label(drives[-1], labels)]
        state, bottom = [*map(widen, state)], widen(drives[0])
        label_drive = self._label(ops.zeros_like(drives[-1]), labels)
        for step in range(steps):
            if step:
                below = [bottom] + [
                    layer.preactivate(hidden)
                    for layer, hidden in zip(self.ff_layers[1:], state, strict=False)
                ]
                above = [self._from_above(i, state) for i in range(len(self.top_down))]
                preactivations = [a + b for a, b in zip(below, [*above, label_drive], strict=True)]
            state = [
                self.damping * ops.stop_gradient(old) + (1 - self.damping) * layer.activation(drive)
                for layer, old, drive in zip(self.ff_layers, state, preactivations, strict=True)
            ]
            yield [*map(Response, range(len(state)), preactivations, state)]

    def _from_above(self, index: int, state: list[Tensor]) -> Tensor:
        # The layer above says how the signals between the two are normalised.
        normalization = self.ff_layers[index + 1].normalization
        return self.top_down[index](normalize(ops.stop_gradient(state[index + 1]), normalization))

    def _score_every_label(self, x: Tensor, weight: Tensor = None) -> Contest:
        start = self._start(x)

        def score(labels: Tensor, count: int) -> Contest:
            responses = self._settle(start, labels, max(self.scored_steps))
            scored = [
                self._score(response, count, weight, ())
                for step, response in enumerate(responses, start=1)
                if step in self.scored_steps
            ]
            return scored[-1]._replace(goodness=sum(c.goodness for c in scored) / len(scored))

        return self._in_label_chunks(score, len(self.ff_layers), x, weight)

    def compute_goodness(self, x: Tensor) -> Tensor:
        return self._score_every_label(x).goodness

    def _spans(self) -> list[range]:
        # Each layer reads the one above.
        return [range(len(self.ff_layers))]

    def _train_contest(
        self, batch: Batch, learners: Learners, span: range, below: Tensor = None
    ) -> Contest:
        start = self._start(batch.x, learners, batch.weight)
        labels = self._draw_pairs(batch.labels, start[-1].preactivation)
        contests = [
            # Penalties, and their running means, follow the last step alone.
            self._score(responses, 2, batch.weight, learners if step == self.steps else ())
            for step, responses in enumerate(self._settle(start, labels, self.steps), start=1)
        ]
        return contests[-1]._replace(
            goodness=ops.concatenate([contest.goodness for contest in contests]),
            weight=ops.concatenate([batch.weight] * self.steps),
        )

    def _test_contest(self, batch: Batch) -> tuple[Contest, Tensor]:
        contest = self._score_every_label(batch.x, batch.weight)
        return self._against_every_label(contest, batch.labels), self.vote(contest.goodness)

    def get_config(self) -> dict[str, Any]:
        config = {
            **super().get_config(),
            "steps": self.steps,
            "scored_steps": list(self.scored_steps),
            "damping": self.damping,
        }
        del config["schedule"]
        return config
