"""Entropy, goodness and accuracy by layer, from one sweep of a probe set an epoch."""

from typing import TYPE_CHECKING, Any

import keras
import numpy as np

from keras_ff import entropy, measures, plots
from keras_ff.backend import Logs
from keras_ff.callbacks.live_plot import LivePlot
from keras_ff.plots.style import thinned
from keras_ff.utils.arguments import check_count
from keras_ff.utils.labels import class_numbers
from keras_ff.utils.tensors import to_numpy

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_MOST_HISTOGRAMS = 4


class EntropyPlot(LivePlot):
    """Plots functional entropy, goodness histograms and each layer's accuracy, for an FF model.

    Positives are the probe's inputs with their true labels, and negatives with every wrong one.
    For an `FFEncoder` they are real and made-up inputs, and accuracy is how often it tells which.

    Args:
        x: The probe's inputs as an array, or a batched data set of `(x, y)`.
        y: Their labels. For an encoder with `negatives="given"`, made-up inputs.
        max_samples: Use at most this many, spread evenly over an array, or the first of a data set.
        every: Epochs between sweeps.
        **kwargs: `path`, `log_dir` and `refresh`, as for `LivePlot`.

    Attributes:
        history: One entry a sweep under `"epoch"`, `"step"`, the names of
            `keras_ff.measures.entropies`, and `"accuracy"`, which lists each layer, then the vote.
        goodness: The newest sweep, of shape `(samples, FF layers, candidates)`.
    """

    size = (12.0, 6.4)

    def __init__(
        self, x: Any, y: Any = None, max_samples: int = 256, every: int = 1, **kwargs: Any
    ) -> None:
        super().__init__(**kwargs)
        self.x, self.y = _take_probe(x, y, check_count("max_samples", max_samples))
        self.every = check_count("every", every)
        self.history: dict[str, list[Any]] = {}
        self.goodness = np.empty((0, 0, 0))

    def on_train_begin(self, logs: Logs | None = None) -> None:
        model = self.model
        if not hasattr(model, "predict_goodness"):
            raise ValueError(
                f"EntropyPlot reads goodness, which a {type(model).__name__} does not have. "
                "Use it with a model from `keras_ff`."
            )
        model.check_inputs(self.x)
        if model.num_classes is None:
            self._labels = np.zeros(len(self.x), "int64")
            self._inputs = [self.x, model.make_negatives(self.x, self.y)]
        else:
            self._labels, self._inputs = class_numbers(self.y, model.num_classes), [self.x]
        super().on_train_begin(logs)

    def on_epoch_end(self, epoch: int, logs: Logs | None = None) -> None:
        if (epoch + 1) % self.every == 0:
            self._sweep()
        super().on_epoch_end(epoch, logs)

    def _sweep(self) -> None:
        model = self.model
        goodness = np.concatenate([model.predict_goodness(x) for x in self._inputs], axis=2)
        if not np.isfinite(goodness).all():
            # The model itself reports that it has diverged.
            return
        self.goodness = goodness
        scores = np.concatenate([goodness, to_numpy(model.sum_votes(goodness))[:, None]], axis=1)
        chosen = scores.argmin(axis=2) if model.minimize_goodness else scores.argmax(axis=2)
        found = measures.entropies(goodness, self._labels)
        found["accuracy"] = (chosen == self._labels[:, None]).mean(axis=0).tolist()
        epoch = int(model.epochs_done.numpy())
        for name, value in {"epoch": epoch, "step": self.step, **found}.items():
            self.history.setdefault(name, []).append(value)
        if self.events is not None:
            self._write(found, [layer.name for layer in model.ff_layers])

    def _write(self, found: dict[str, list[float]], layers: list[str]) -> None:
        assert self.events is not None
        for name, values in found.items():
            parts = ["between", "within"] if name.startswith("split") else [*layers, "network"]
            tags = [f"{name}/{part}" for part in parts]
            self.events.scalars(self.step, dict(zip(tags, values, strict=True)))
        kinds = entropy.split_goodness(self.goodness, self._labels)
        for kind in ("positive", "negative"):
            for index, layer in enumerate(layers):
                self.events.histogram(self.step, f"goodness_{kind}/{layer}", kinds[kind][:, index])

    def has_data(self) -> bool:
        return bool(self.history)

    def draw(self, figure: "Figure") -> None:
        rows = figure.add_gridspec(2, 1, left=0.07, right=0.99, top=0.97, bottom=0.08, hspace=0.25)
        top = rows[0].subgridspec(1, 3, wspace=0.28).subplots(squeeze=False)[0]
        plots.entropy(self.history, top[:2])
        plots.layer_accuracy(self.history, top[2])
        depth = self.goodness.shape[1]
        shown = thinned(depth, _MOST_HISTOGRAMS)
        bottom = rows[1].subgridspec(1, len(shown), wspace=0.28).subplots(squeeze=False)[0]
        for layer, ax in zip(shown, bottom, strict=True):
            plots.goodness_histogram(self.goodness, self._labels, layer, ax)


def _take_probe(x: Any, y: Any, limit: int) -> tuple[np.ndarray, np.ndarray | None]:
    if not (hasattr(x, "shape") or isinstance(x, list)):
        parts: list[Any] = []
        for batch in x:
            inputs, labels, _ = keras.utils.unpack_x_y_sample_weight(batch)
            parts.append([np.asarray(part) for part in (inputs, labels) if part is not None])
            if sum(len(part[0]) for part in parts) >= limit:
                break
        x, y, *_ = *(np.concatenate(column)[:limit] for column in zip(*parts, strict=True)), None
    x, y = to_numpy(x), None if y is None else to_numpy(y)
    if y is not None and len(x) != len(y):
        raise ValueError(f"The probe needs one label a sample. Received {len(x)} and {len(y)}.")
    rows = thinned(len(x), limit)
    return x[rows], None if y is None else y[rows]
