"""Prediction that stops at the first layer whose lead is safe."""

import functools
import itertools
import math
from typing import Any

import keras
import numpy as np
from keras import ops

from keras_ff.backend import Tensor, masks
from keras_ff.models import voting
from keras_ff.models.base import FFModel
from keras_ff.networks.base import Batch
from keras_ff.networks.recurrent import RecurrentBlock
from keras_ff.objectives.base import combine, run
from keras_ff.training import data
from keras_ff.training.prediction import Predictor, batch_size_for
from keras_ff.utils import tensors
from keras_ff.utils.arguments import check_count, check_number

# Enough for the few samples that go on from each batch to fill batches again.
_BATCHES_AT_ONCE = 8
# Sorting samples out costs time, which an exit that fewer of them take does not earn.
_LEAST_SHARE = 0.4


class EarlyExit:
    """Answers each sample from as few of a trained classifier's layers as it needs.

    After each layer, the goodness so far ranks the classes. A sample leaves once the best class
    leads the second by more than that layer's margin. The margins are the least with which no more
    than `tolerance` of the validation samples get another class than from all layers. No label is
    used. Make a new one after further training.

    Args:
        model: A trained `FFClassifier` or `SinglePassClassifier`.
        x: An array of validation inputs. It should hold well over `1 / tolerance` samples.
        tolerance: The share of answers that may change.
        batch_size: The number of samples that a layer takes at a time.

    Attributes:
        margins: One for each FF layer before the last voter. It is infinite where too few
            samples would leave to pay for the stop.

    Examples:
        >>> x = np.random.default_rng(0).normal(size=(64, 4))
        >>> model = ff.SinglePassClassifier([ff.layers.FFDense(16), ff.layers.FFDense(16)], 2)
        >>> model.compile()
        >>> _ = model.fit(x, x[:, 0] > 0, verbose=0)
        >>> probabilities, depths = ff.EarlyExit(model, x).predict(x, return_depths=True)
        >>> probabilities.shape, set(depths.tolist()) <= {1, 2}
        ((64, 2), True)
    """

    def __init__(
        self, model: FFModel, x: Any, tolerance: float = 0.002, batch_size: int | None = None
    ) -> None:
        classifies = isinstance(model, FFModel) and model.num_classes is not None
        if not classifies or isinstance(model.blocks[0], RecurrentBlock):
            raise ValueError(
                "Early exit needs layers that vote one after another. Pass an `FFClassifier` or a "
                f"`SinglePassClassifier`. Received: a {type(model).__name__}"
            )
        tolerance = check_number("tolerance", tolerance, high=1)
        self.model, self._predictor = model, Predictor(model)
        goodness = model.predict_goodness(x)
        default_size = batch_size_for(model, model.network.inputs.spec)
        self._batch_size = check_count("batch_size", batch_size or default_size)
        # Layers past the last voter never run.
        self._depth = int(np.flatnonzero(tensors.to_numpy(voting.weights(model)))[-1]) + 1
        self.margins = self._find_margins(goodness, tolerance)
        stops = [i + 1 for i, margin in enumerate(self.margins) if margin < math.inf]
        spans = itertools.starmap(range, itertools.pairwise([0, *stops, self._depth]))
        self._stages = {span: functools.partial(self._run, span) for span in spans}

    def _logits(self, goodness: Tensor) -> Tensor:
        """The vote of the first layers. Before the last voter, all of them count."""
        voters = voting.weights(self.model)
        early = goodness.shape[1] < self._depth
        return voting.logits(self.model, goodness, ops.ones_like(voters) if early else voters)

    def _find_margins(self, goodness: np.ndarray, tolerance: float) -> list[float]:
        *exits, final = (
            tensors.to_numpy(self._logits(goodness[:, : index + 1])) for index in range(self._depth)
        )
        allowed = math.floor(tolerance * len(goodness) / max(len(exits), 1))
        margins, staying = [], np.ones(len(goodness), bool)
        for logits in exits:
            changed = (logits.argmax(axis=1) != final.argmax(axis=1))[staying]
            lead = _lead(logits)[staying]
            misleading = np.sort(lead[changed])[::-1]
            margin = (
                misleading[allowed] if len(misleading) > allowed else lead.min(initial=math.inf)
            )
            pays = (lead > margin).sum() >= _LEAST_SHARE * len(lead)
            margins.append(float(margin) if pays else math.inf)
            staying &= _lead(logits) <= margins[-1]
        return margins

    def _run(self, span: range, state: Any) -> tuple[Any, Tensor]:
        """Runs some blocks. The state is the inputs, or activities and the scores so far."""
        model = self.model
        inputs, known = (
            (masks.join(*state[0]), state[1]) if span.start else (model.network.prepare(state), [])
        )
        blocks = model.blocks[span.start : span.stop]
        outputs, scores, _ = combine(run(model.objective, blocks, inputs, Batch(None)))
        known = [*known, *scores]
        state = (masks.split(outputs), known) if span.stop < self._depth else ()
        return state, self._logits(ops.stack(known, axis=1))

    def predict(self, x: Any, return_depths: bool = False) -> Any:
        """Class probabilities, and on request how many FF layers each sample took."""
        from scipy.special import softmax

        source = data.inputs(self.model, x, _BATCHES_AT_ONCE * self._batch_size)
        parts = [self._answer(self.model.network.convert(x)) for x, _, _ in source.batches()]
        logits, depths = map(np.concatenate, zip(*parts, strict=True))
        return (softmax(logits, axis=1), depths) if return_depths else softmax(logits, axis=1)

    def _answer(self, state: Any) -> tuple[np.ndarray, np.ndarray]:
        rows, size = np.arange(len(keras.tree.flatten(state)[0])), self._batch_size
        logits = np.zeros((len(rows), self.model.objective.num_classes), "float32")
        depths = np.zeros_like(rows)
        for span, stage in self._stages.items():
            going_on, margin = [], [*self.margins, -math.inf][span[-1]]
            for start in range(0, len(rows), size):
                part, batch = (
                    rows[start : start + size],
                    tensors.take(state, slice(start, start + size)),
                )
                after, logits[part] = self._predictor.batch(stage, batch, size)
                depths[part] = span.stop
                going_on.append(tensors.take((part, after), _lead(logits[part]) <= margin))
            rows, state = tensors.concatenate(going_on)
            if not len(rows):
                break
        return logits, depths


def _lead(logits: np.ndarray) -> np.ndarray:
    second, best = np.partition(logits, -2, axis=1)[:, -2:].T
    return best - second
