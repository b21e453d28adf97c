"""Each layer's velocity beside the gradient that drives it."""

from typing import TYPE_CHECKING, Any

import keras

from keras_ff import plots
from keras_ff.backend import Logs
from keras_ff.callbacks import velocities
from keras_ff.callbacks.live_plot import LivePlot
from keras_ff.utils.arguments import check_count

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_LONGEST_GAP = 200


class MomentumPlot(LivePlot):
    """Plots each layer's velocity, gradient, their alignment and the terminal velocity.

    For any Keras model under an optimizer from `keras_ff.optimizers`, SGD with momentum, or Adam
    and its kin. The gradient is worked out from how one step changed the velocity, so it is the
    one that the optimizer saw, and costs no pass. Sizes are Euclidean lengths. The alignment is
    the cosine between the gradient and the velocity that it met: 1 if it pushes on, −1 if it
    brakes. The terminal velocity is where the velocity would settle if that gradient stayed.

    Args:
        every: Batches between measurements. By default half an epoch, and at most 200.
        **kwargs: `path`, `log_dir` and `refresh`, as for `LivePlot`.

    Attributes:
        history: A list under `"step"`, and lists by layer name under `"velocity"`, `"gradient"`,
            `"alignment"` and `"terminal_velocity"`.
    """

    size = (12.0, 3.8)

    def __init__(self, every: int | None = None, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.every = None if every is None else check_count("every", every)
        self.history: dict[str, Any] = {"step": []}

    @property
    def _optimizer(self) -> keras.optimizers.Optimizer:
        # Through `self.model` each time, which brings JAX's state up to date.
        optimizer = self.model.optimizer
        return getattr(optimizer, "inner_optimizer", optimizer)

    def on_train_begin(self, logs: Logs | None = None) -> None:
        velocities.law_of(self._optimizer)
        super().on_train_begin(logs)
        half_epoch = (self.params.get("steps") or 2 * _LONGEST_GAP) // 2
        self._gap = self.every or min(max(half_epoch, 1), _LONGEST_GAP)
        self._next_step = 1
        self._before: Any = None

    def on_train_batch_begin(self, batch: int, logs: Logs | None = None) -> None:
        self._finish_measurement()
        if self.step >= self._next_step and (optimizer := self._optimizer).built:
            self._before = velocities.law_of(optimizer), velocities.read(optimizer), self._updates()
            self._next_step = self.step + self._gap
        super().on_train_batch_begin(batch, logs)

    def on_epoch_end(self, epoch: int, logs: Logs | None = None) -> None:
        self._finish_measurement()
        super().on_epoch_end(epoch, logs)

    def _updates(self) -> int:
        return int(keras.ops.convert_to_numpy(self._optimizer.iterations))

    def _finish_measurement(self) -> None:
        if self._before is None:
            return
        (law, before, updates), self._before = self._before, None
        updates = self._updates() - updates
        if updates == 0:
            # The step only accumulated its gradient, or overflowed: try the next one.
            self._next_step = self.step
            return
        after = velocities.read(self._optimizer)
        self.history["step"].append(self.step)
        for layer, own in _positions_by_layer(self.model).items():
            found = velocities.compare(
                law, [before[i] for i in own], [after[i] for i in own], updates
            )
            for quantity, value in found.items():
                column = self.history.setdefault(quantity, {}).setdefault(layer, [])
                # A layer that was frozen in an earlier run has no values for it.
                column += [float("nan")] * (len(self.history["step"]) - 1 - len(column)) + [value]
            if self.events is not None:
                scalars = {f"momentum_{name}/{layer}": value for name, value in found.items()}
                self.events.scalars(self.step, scalars)

    def has_data(self) -> bool:
        return bool(self.history["step"])

    def draw(self, figure: "Figure") -> None:
        margins = {"left": 0.07, "right": 0.99, "top": 0.96, "bottom": 0.14, "wspace": 0.3}
        plots.momentum(self.history, figure.subplots(1, 3, gridspec_kw=margins))


def _positions_by_layer(model: keras.Model) -> dict[str, list[int]]:
    owners = {id(v): layer.name for layer in model.layers for v in layer.trainable_variables}
    positions: dict[str, list[int]] = {}
    for position, variable in enumerate(model.trainable_variables):
        positions.setdefault(owners.get(id(variable), variable.name), []).append(position)
    return positions
