"""Prediction that stops at the first layer whose lead is safe."""

import functools
import itertools
import math
from typing import Any

import numpy as np
from keras import ops

from keras_ff.backend import Tensor
from keras_ff.models import batches, defaults
from keras_ff.models.classifier import Classifier
from keras_ff.models.recurrent import RecurrentFFClassifier
from keras_ff.models.views import View, predict_in_batches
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
        self, model: Classifier, x: Any, tolerance: float = 0.002, batch_size: int | None = None
    ) -> None:
        if not isinstance(model, Classifier) or isinstance(model, RecurrentFFClassifier):
            raise ValueError(
                "Early exit needs layers that vote one after another. Pass an `FFClassifier` or a "
                f"`SinglePassClassifier`. Received: a {type(model).__name__}"
            )
        tolerance = check_number("tolerance", tolerance, high=1)
        self.model = model
        batch_size = batch_size or defaults.predict_batch_size(
            model.num_classes if model._passes > 1 else 1
        )
        self._batch_size = check_count("batch_size", batch_size)
        goodness = model.predict_goodness(x)
        # Each layer's weight in the vote. Layers past the last voter never run.
        weights = tensors.to_numpy(
            model.sum_votes(np.eye(goodness.shape[1], dtype="float32")[None])
        )
        depth = np.flatnonzero(weights[0])[-1] + 1
        self._weights = [*(model._vote_rates[:n] for n in range(1, depth)), weights[0, :depth]]
        self.margins = self._find_margins(goodness, tolerance)
        stops = [i + 1 for i, margin in enumerate(self.margins) if margin < math.inf]
        spans = itertools.starmap(range, itertools.pairwise([0, *stops, depth]))
        self._stages = {s: View(model, functools.partial(_run, model, s)) for s in spans}

    def _logits(self, goodness: np.ndarray, index: int) -> np.ndarray:
        """The vote after FF layer `index`."""
        scale = float(self.model.vote_scale.numpy()) * self.model._sign
        return np.einsum("slc,l->sc", goodness[:, : index + 1], self._weights[index] * scale)

    def _find_margins(self, goodness: np.ndarray, tolerance: float) -> list[float]:
        exits, margins = len(self._weights) - 1, []
        allowed = math.floor(tolerance * len(goodness) / max(exits, 1))
        for index in range(exits):
            logits = self._logits(goodness, index)
            changed = logits.argmax(axis=1) != self._logits(goodness, exits).argmax(axis=1)
            lead = _lead(logits)
            misleading = np.sort(lead[changed])[::-1]
            margin = (
                misleading[allowed] if len(misleading) > allowed else lead.min(initial=math.inf)
            )
            pays = (lead > margin).sum() >= _LEAST_SHARE * len(lead)
            margins.append(float(margin) if pays else math.inf)
            goodness = goodness[lead <= margins[-1]]
        return margins

    def predict(self, x: Any, return_depths: bool = False) -> Any:
        """Class probabilities for an array, and on request how many FF layers each sample took."""
        from scipy.special import softmax

        x = batches.as_array(x)
        self.model.check_inputs(x)
        size = _BATCHES_AT_ONCE * self._batch_size
        parts = [self._climb(x[start : start + size]) for start in range(0, len(x), size)]
        logits, depths = map(np.concatenate, zip(*parts, strict=True))
        return (softmax(logits, axis=1), depths) if return_depths else softmax(logits, axis=1)

    def _climb(self, hidden: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        rows, size = np.arange(len(hidden)), self._batch_size
        goodness = np.zeros((len(rows), len(self._weights), self.model.num_classes), "float32")
        logits, depths = np.zeros_like(goodness[:, 0]), np.zeros_like(rows)
        for span, stage in self._stages.items():
            going_on, margin = [], [*self.margins, -math.inf][span[-1]]
            for start in range(0, len(rows), size):
                part = rows[start : start + size]
                activities, found = predict_in_batches(stage, hidden[start : start + size], size)
                goodness[part, span.start : span.stop] = found
                logits[part], depths[part] = self._logits(goodness[part], span[-1]), span.stop
                unsure = _lead(logits[part]) <= margin
                going_on.append((part[unsure], activities[unsure]))
            rows, hidden = map(np.concatenate, zip(*going_on, strict=True))
            if not len(rows):
                break
        return logits, depths


def _run(model: Classifier, span: range, hidden: Tensor) -> tuple[Tensor, Tensor]:
    goodness = []
    for index in span:
        hidden, found = model._advance(index, hidden)
        goodness.append(found)
    return hidden, ops.stack(goodness, axis=1)


def _lead(logits: np.ndarray) -> np.ndarray:
    second, best = np.partition(logits, -2, axis=1)[:, -2:].T
    return best - second
