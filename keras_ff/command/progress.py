"""What the command does between steps and epochs: progress, backups and stopping."""

import contextlib
import math
import signal
from collections.abc import Iterator
from typing import Any

import keras
from tqdm import tqdm

from keras_ff.command.console import say
from keras_ff.command.run_folder import History, RunFolder

_MOST_LINES = 10


class Progress(keras.callbacks.Callback):
    """One bar for the whole of training, and a line for each tenth of it.

    Attributes:
        history: The logs of every whole epoch, each of which is backed up.
        stopped_by: The number of the signal that ended training, or 0.
    """

    def __init__(self, folder: RunFolder, history: History) -> None:
        super().__init__()
        self.history, self.stopped_by = history, 0
        self._folder = folder

    @contextlib.contextmanager
    def stopping_on_signals(self) -> Iterator[None]:
        """Makes Ctrl-C and SIGTERM end training between two steps, where the weights are whole."""
        earlier = {n: signal.signal(n, self._stop) for n in (signal.SIGINT, signal.SIGTERM)}
        try:
            yield
        finally:
            for number, handler in earlier.items():
                signal.signal(number, handler)

    def _stop(self, number: int, _: Any) -> None:
        self.stopped_by = number

    def on_train_begin(self, logs: Any = None) -> None:
        steps = self.params["steps"]
        total, done = steps * self.params["epochs"], steps * len(self.history)
        self._bar = tqdm(total=total, initial=done, unit="batch", leave=False, disable=None)

    def on_train_batch_begin(self, batch: int, logs: Any = None) -> None:
        self._bar.update()
        if self.stopped_by:
            self.model.stop_training = True

    def on_epoch_end(self, epoch: int, logs: Any = None) -> None:
        if self.model.stop_training:
            return
        self.history.append({name: float(value) for name, value in logs.items()})
        self._folder.back_up(self.model, self.history)
        epochs = self.params["epochs"]
        if (epochs - epoch - 1) % math.ceil(epochs / _MOST_LINES) == 0:
            say(
                f"Epoch {epoch + 1:>{len(str(epochs))}}/{epochs}: loss {logs['loss']:.4f}, "
                f"accuracy {logs['accuracy']:.1%}, validation accuracy {logs['val_accuracy']:.1%}"
            )

    def on_train_end(self, logs: Any = None) -> None:
        self._bar.close()
