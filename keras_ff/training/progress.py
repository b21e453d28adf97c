"""The part of training that happens between epochs."""

import math
import warnings

import keras

from keras_ff import backend
from keras_ff.backend import Logs
from keras_ff.training import batches
from keras_ff.training.arrays import Arrays

_DEAD_AFTER_SAMPLES = 32


class Progress(keras.callbacks.Callback):
    """Shuffles, moves the schedule on, and reports what a compiled step cannot.

    It runs before the user's callbacks, so that a checkpoint of an epoch counts that epoch as done.
    """

    def __init__(self, shuffled: Arrays | None) -> None:
        super().__init__()
        self._shuffled = shuffled
        self._next_phase: int | None = None
        self._reported: set[str] = set()

    def on_epoch_begin(self, epoch: int, logs: Logs | None = None) -> None:
        model = self.model
        epochs_done = int(model.epochs_done.numpy())
        if self._shuffled is not None:
            self._shuffled.shuffle(int(model.seed_generator.state.numpy()[0]), epochs_done)
            # An epoch of `steps_per_epoch` goes on where the one before stopped.
            self._shuffled = self._shuffled if self._shuffled.passes == 1 else None
        phase = model.schedule.phase(epochs_done, len(model.block_names))
        if phase != int(model.phase.numpy()):
            # The rate goes back now, so that the user's callbacks may still set their own.
            rates = backend.optimizers.rates(model.optimizer)
            for rate, first in zip(rates, model.plan.first_rates, strict=False):
                rate.assign(first)
            self._next_phase = phase
        else:
            model.make_train_function()
        model.skipped_samples.assign(0)

    def on_train_batch_begin(self, batch: int, logs: Logs | None = None) -> None:
        # Only now has `SwapEMAWeights` put the weights and their averages back in their places.
        if self._next_phase is not None:
            self.model.plan.start_phase(self._next_phase)
            self._next_phase = None

    def on_epoch_end(self, epoch: int, logs: Logs | None = None) -> None:
        self.model.epochs_done.assign(self.model.epochs_done.numpy() + 1)
        batches.report(self.model, f"Epoch {epoch + 1}")
        if logs and not math.isfinite(logs["loss"]):
            warnings.warn(
                "Training has diverged: the loss is not finite. Start again with a "
                "lower learning rate.",
                stacklevel=1,
            )
        else:
            self._report_dead_layers()

    def _report_dead_layers(self) -> None:
        for name, idle in zip(self.model.block_names, self.model.idle_samples.numpy(), strict=True):
            if idle >= _DEAD_AFTER_SAMPLES and name not in self._reported:
                self._reported.add(name)
                warnings.warn(
                    f"Layer {name!r} is dead: its goodness has been the same for the last "
                    f"{idle:.0f} samples, so it learns nothing. Start again with a lower learning "
                    "rate, activation='leaky_relu' or `peer_normalization`, and check that the "
                    "inputs vary.",
                    stacklevel=1,
                )
