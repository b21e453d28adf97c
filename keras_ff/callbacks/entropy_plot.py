"""Entropy, goodness and accuracy by layer, measured on a probe after each epoch."""

from typing import TYPE_CHECKING, Any

import numpy as np

from keras_ff import entropy, measures, plots
from keras_ff.backend import Logs
from keras_ff.callbacks import probe
from keras_ff.callbacks.live_plot import LivePlot
from keras_ff.plots import style
from keras_ff.utils.arguments import check_count
from keras_ff.utils.labels import class_numbers
from keras_ff.utils.tensors import to_numpy

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from keras_ff.callbacks.events import EventWriter

_MOST_HISTOGRAMS = 4


class EntropyPlot(LivePlot):
    """Plots the entropy of each layer's goodness, its histogram, and each layer's own accuracy.

    It suits the FF models, and a `LocalModel` that classifies. It measures on a probe, which is a
    small, fixed sample of `x`. Positives are the probe's inputs with their true labels, and
    negatives are the same inputs with every wrong label. For an `FFEncoder` they are real and
    made-up inputs, and accuracy is how often the model tells which is which.

    Args:
        x: Validation inputs as an array, a dict or a list of arrays, or a data set of `(x, y)`.
        y: Their labels. For an encoder with `negatives="given"`, pass made-up inputs.
        max_samples: The size of the probe. It is spread evenly over an array, or taken from the
            start of a data set.
        every: The number of epochs between measurements. The last state is always measured.
        **kwargs: `path`, `log_dir` and `refresh`, as for `LivePlot`.

    Attributes:
        history: Lists with one entry per measurement, under `"epoch"`, `"step"`, the names of
            `keras_ff.measures.entropies`, and `"accuracy"`, which lists each layer and then the
            vote.
        goodness: The newest measurement, of shape `(samples, layers, candidates)`.
    """

    size = (12.0, 6.6)

    def __init__(
        self, x: Any, y: Any = None, max_samples: int = 256, every: int = 1, **kwargs: Any
    ) -> None:
        super().__init__(**kwargs)
        self.x, self.y = probe.take(x, y, check_count("max_samples", max_samples))
        self.every = check_count("every", every)
        self.reset()

    def objection(self) -> str | None:
        if self._classes or hasattr(self.model, "make_negatives"):
            return None
        return (
            f"EntropyPlot reads goodness, which this {type(self.model).__name__} does not have. "
            "Use it with a classifier or an encoder from `keras_ff`."
        )

    @property
    def _classes(self) -> int | None:
        has_goodness = hasattr(self.model, "predict_goodness")
        return getattr(self.model, "num_classes", None) if has_goodness else None

    def reset(self) -> None:
        self.history: dict[str, list[Any]] = {}
        self.goodness = np.empty((0, 0, 0))

    def on_train_begin(self, logs: Logs | None = None) -> None:
        if not self.objection():
            self.model.check_inputs(self.x)
            if classes := self._classes:
                self._labels, self._inputs = class_numbers(self.y, classes), [self.x]
            else:
                self._labels = np.zeros(len(self.x), "int64")
                self._inputs = [self.x, self.model.make_negatives(self.x, self.y)]
        super().on_train_begin(logs)

    def _start(self) -> None:
        super()._start()
        self._measured_step = self._epoch_step = self.step

    def measure(self, logs: Logs) -> None:
        self._epoch_step = self.step
        if self.epoch % self.every == 0:
            self._sweep(self.epoch)

    def _measure_last(self) -> None:
        if self.step > self._measured_step:
            steps = self.step - self._epoch_step
            self._sweep(self.epoch + steps / (self.params.get("steps") or 2 * steps or 1))

    def _sweep(self, epoch: float) -> None:
        model, self._measured_step = self.model, self.step
        goodness = np.concatenate([model.predict_goodness(x) for x in self._inputs], axis=2)
        if not np.isfinite(goodness).all():
            # The model itself reports that it has diverged.
            return
        self.goodness, self._minimize = goodness, model.minimize_goodness
        scores = np.concatenate([goodness, to_numpy(model.sum_votes(goodness))[:, None]], axis=1)
        chosen = scores.argmin(axis=2) if self._minimize else scores.argmax(axis=2)
        found = measures.entropies(goodness, self._labels)
        found["accuracy"] = (chosen == self._labels[:, None]).mean(axis=0).tolist()
        for name, value in {"epoch": epoch, "step": self.step, **found}.items():
            self.history.setdefault(name, []).append(value)
        if self.events is not None:
            self._write(self.events, found)

    def _write(self, events: "EventWriter", found: dict[str, list[float]]) -> None:
        layers = [style.layer_name(index) for index in range(self.goodness.shape[1])]
        for name, values in found.items():
            whole = "vote" if name == "accuracy" else "network"
            parts = ["between", "within"] if name.startswith("split") else [*layers, whole]
            tags = [f"probe_{name}/{part}" for part in parts]
            events.scalars(self.step, dict(zip(tags, values, strict=True)))
        kinds = entropy.split_goodness(self.goodness, self._labels)
        for kind in ("positive", "negative"):
            for index, layer in enumerate(layers):
                events.histogram(self.step, f"probe_goodness_{kind}/{layer}", kinds[kind][:, index])

    def has_data(self) -> bool:
        return bool(self.history)

    def draw(self, figure: "Figure") -> None:
        samples, depth, _ = self.goodness.shape
        shown = style.thinned(depth, _MOST_HISTOGRAMS)
        axes = style.grid(figure, [3, len(shown)])
        plots.entropy(self.history, axes[:2])
        plots.layer_accuracy(self.history, axes[2])
        axes[2].set_ylabel(f"accuracy on a probe of {samples}")
        for layer, ax in zip(shown, axes[3:], strict=True):
            plots.goodness_histogram(self.goodness, self._labels, layer, ax, self._minimize)
