"""Each layer's velocity beside the terminal velocity that its gradients predict."""

import collections
import math
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from keras_ff import plots
from keras_ff.backend import Logs
from keras_ff.callbacks import runs, velocities
from keras_ff.callbacks.live_plot import LivePlot, append_row
from keras_ff.plots import style
from keras_ff.plots.velocity import BUILD_UP_WINDOWS, STEADINESS_GROUPS, window_of
from keras_ff.utils.arguments import check_count
from keras_ff.utils.tensors import to_numpy

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_LONGEST_GAP = 200
_LONGEST_WINDOW = 100


class _Reading(NamedTuple):
    law: velocities.Law
    updates: int
    velocity: np.ndarray


class MomentumPlot(LivePlot):
    """Plots how each layer's velocity builds up, and where it settles.

    It suits any Keras model under an optimizer from `keras_ff.optimizers`, SGD with momentum, Muon,
    or Adam and its kin. The velocity is the optimizer's running total or average of the gradients.
    The terminal velocity is where it would settle if the plain mean of the last `2/(1−β) − 1`
    gradients stayed. Each gradient is worked out from how a step changed the velocity, so it is
    the one that the optimizer saw, and costs no pass. A model of over 32,768 weights is measured
    on a fixed random sample of about that many.

    Args:
        every: The number of batches between measurements. By default every batch is measured
            while the velocity builds up, and then the gap grows to half an epoch or 200 batches.
        **kwargs: `path`, `log_dir` and `refresh`, as for `LivePlot`.

    Attributes:
        history: Lists under `"step"`, `"updates"` (the optimizer's own count) and `"beta"`. Under
            `"velocity"`, `"terminal_velocity"`, `"gradient"` and `"alignment"` there is one list
            per layer, by names such as `"layer 1"`. `"steadiness"` holds the sums behind the
            figure's bars.
    """

    size = (12.0, 7.0)

    def __init__(self, every: int | None = None, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.every = None if every is None else check_count("every", every)
        self.reset()

    def objection(self) -> str | None:
        optimizer = runs.inner_optimizer(self.model)
        if velocities.law_of(optimizer) is not None:
            return None
        return (
            f"This {type(optimizer).__name__} optimizer keeps no momentum that can be plotted. "
            "Use `keras.optimizers.SGD(momentum=0.9)`, Adam or an optimizer from "
            "`keras_ff.optimizers`, or leave out `MomentumPlot`."
        )

    def reset(self) -> None:
        self.history: dict[str, Any] = {"step": [], "updates": [], "beta": []}

    def on_train_begin(self, logs: Logs | None = None) -> None:
        super().on_train_begin(logs)
        self._sample: velocities.Sample | None = None

    def on_epoch_begin(self, epoch: int, logs: Logs | None = None) -> None:
        super().on_epoch_begin(epoch, logs)
        self._before: _Reading | None = None
        epochs_left = (self.params.get("epochs") or math.inf) - epoch
        self._last_step = self.step + epochs_left * (self.params.get("steps") or math.inf)

    def on_train_batch_begin(self, batch: int, logs: Logs | None = None) -> None:
        if not self._idle and (batch == 0 or self._sample is None):
            self._follow_optimizer(batch)
        super().on_train_batch_begin(batch, logs)

    def _look(self) -> float:
        if self._sample is None:
            return 1
        # The mean gradient needs every step that leads up to a measurement.
        needed = self.step >= self._next_step - self._lead
        now = self._read(self._sample) if needed or self._before else None
        # That reading may have completed a measurement, and set the next one.
        idle_steps = self._next_step - self._lead - self.step
        self._before = None if idle_steps > 0 else now
        if self._before is None:
            self._gradients.clear()
        return max(idle_steps, 1)

    def measure(self, logs: Logs) -> None:
        if self._sample is not None and self._before is not None:
            self._read(self._sample)
        if self._sample and len(self._sample.variables) < len(self.model.trainable_variables):
            # The next epoch may move on to another layer, and must be able to free these slots.
            self._sample.let_go()

    def _measure_last(self) -> None:
        self._sample = None

    def _follow_optimizer(self, batch: int) -> None:
        """Starts over when the optimizer does, as it may in any epoch under `Layerwise`."""
        optimizer = runs.inner_optimizer(self.model)
        variables = [id(variable) for variable in velocities.optimized_variables(self.model)]
        same = self._sample is not None and variables == list(map(id, self._sample.variables))
        if not variables or (same and to_numpy(optimizer.iterations)):
            return
        self._sample = velocities.Sample(self.model)
        law = velocities.law_of(optimizer, self._sample)
        assert law is not None
        self._window = min(window_of(law.beta), _LONGEST_WINDOW)
        # A plain mean of `2·window − 1` gradients is as old, and as noisy, as the velocity.
        batches = optimizer.gradient_accumulation_steps or 1
        self._lead = round(2 * self._window - 1) * batches
        calls = math.ceil(self._lead / max(batches, self._steps_per_call))
        self._gradients: collections.deque[np.ndarray] = collections.deque(maxlen=calls)
        self._next_step: float = self.step
        if batch:
            # The first step has built the model, and it began at rest.
            self._before = _Reading(law, 0, np.zeros(len(self._sample.scale), "float32"))

    def _read(self, sample: velocities.Sample) -> _Reading:
        """Reads the optimizer, and accounts for the step since the last reading."""
        optimizer = runs.inner_optimizer(self.model)
        law, before = velocities.law_of(optimizer, sample), self._before
        assert law is not None
        now = _Reading(law, int(to_numpy(optimizer.iterations)), sample.read(optimizer))
        # A step that only accumulated its gradient, or overflowed, leaves no trace.
        if before is not None and (updates := now.updates - before.updates) > 0:
            with np.errstate(all="ignore"):
                gradient = before.law.gradient(before.velocity, now.velocity, updates)
                self._gradients.append(gradient)
                if self.step >= self._next_step:
                    self._record(sample, before, now, gradient)
                    self._next_step = min(self.step + self._gap(now.updates), self._last_step)
        return now

    def _gap(self, updates: int) -> int:
        if self.every or updates < BUILD_UP_WINDOWS * self._window:
            return self.every or 1
        half_epoch = (self.params.get("steps") or math.inf) / 2
        return math.ceil(min(updates / 4, half_epoch, _LONGEST_GAP))

    def _record(
        self, sample: velocities.Sample, before: _Reading, now: _Reading, gradient: np.ndarray
    ) -> None:
        law, mean = before.law, np.mean(self._gradients, axis=0)
        pull, old = sample.length(gradient), sample.length(before.velocity)
        found = {
            "velocity": sample.length(now.velocity),
            "terminal_velocity": sample.length(law.terminal(mean)),
            "gradient": pull,
            "alignment": np.sign(law.gain) * sample.dot(before.velocity, gradient) / (old * pull),
        }
        earlier = len(self.history["step"])
        for name, value in {"step": self.step, "updates": now.updates, "beta": law.beta}.items():
            self.history[name].append(value)
        for name, values in found.items():
            row = dict(zip(sample.layers, values.tolist(), strict=True))
            # A layer has no values while it is frozen.
            append_row(self.history.setdefault(name, {}), row, earlier)
            if self.events is not None:
                scalars = {f"momentum_{name}/{layer}": value for layer, value in row.items()}
                self.events.scalars(self.step, scalars)
        if len(self._gradients) == self._gradients.maxlen:
            self._sort_by_steadiness(law, now.velocity, mean)

    def _sort_by_steadiness(self, law: velocities.Law, velocity: np.ndarray, mean: Any) -> None:
        """Compares each weight's speed with what it would be if its gradient had never varied."""
        size = np.sqrt(sum(map(np.square, self._gradients)) / len(self._gradients))
        full, steadiness = np.abs(law.terminal(size)), np.abs(mean) / size
        kept = np.isfinite(full + steadiness) & (full > 0)
        group = np.minimum(steadiness[kept] * STEADINESS_GROUPS, STEADINESS_GROUPS - 1).astype(int)
        # Gradients shrink in training, so each measurement is put on the same scale.
        speeds = {
            "full": full,
            "measured": np.abs(velocity),
            "predicted": np.abs(law.terminal(mean)),
        }
        found = {name: speed[kept] / full[kept].sum() for name, speed in speeds.items()}
        sums = self.history.setdefault("steadiness", {})
        for name, values in {"weights": None, **found}.items():
            added = np.bincount(group, values, STEADINESS_GROUPS)
            sums[name] = (added + sums.get(name, 0)).tolist()

    def has_data(self) -> bool:
        return bool(self.history["step"])

    def draw(self, figure: "Figure") -> None:
        plots.momentum(self.history, style.grid(figure, [2, 2]))
