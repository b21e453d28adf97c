"""`fit` and `evaluate`: Keras's own, after the data has been checked."""

import contextlib
import functools
import math
from collections.abc import Iterator
from typing import Any

import keras
import numpy as np

from keras_ff import backend
from keras_ff.models import batches
from keras_ff.models.feeder import Feeder
from keras_ff.models.step import LocalStep
from keras_ff.models.supervisor import Supervisor, report_skipped
from keras_ff.utils import tensors
from keras_ff.utils.arguments import check_number

_BURST = 10
# A shorter epoch would not earn back the time to trace the loop.
_MANY_STEPS = 50


class FFTrainer(LocalStep):
    """The base of the concrete models."""

    def _checked_y(self, y: Any) -> np.ndarray | None:
        """What goes with an array of inputs, as an array, or `None` if it is not read."""
        raise NotImplementedError

    def _checked(
        self, x: Any, y: Any, sample_weight: Any, batch_size: int | None
    ) -> tuple[Any, Any, Any]:
        """Arrays as NumPy's, or an error. A stream is checked as it comes."""
        x = batches.as_array(x)
        if not batches.is_array(x):
            return batches.batched(x, batch_size or 32), y, sample_weight
        self.check_inputs(x)
        y = self._checked_y(y)
        sample_weight = None if sample_weight is None else tensors.to_numpy(sample_weight)
        batches.check_targets(len(x), y, sample_weight)
        return x, y, sample_weight

    @contextlib.contextmanager
    def _steps_in_bursts(self, unwatched: bool) -> Iterator[None]:
        """TensorFlow idles between calls, so steps that no callback watches share one."""
        asked = self.steps_per_execution
        if unwatched and self._xla_for_training_only and asked == 1:
            self.steps_per_execution = _BURST
        try:
            yield
        finally:
            self.steps_per_execution = asked

    @functools.wraps(keras.Model.fit)
    def fit(
        self,
        x: Any = None,
        y: Any = None,
        batch_size: int | None = None,
        epochs: int = 1,
        verbose: Any = "auto",
        callbacks: Any = None,
        validation_split: float = 0.0,
        validation_data: Any = None,
        shuffle: Any = True,
        class_weight: Any = None,
        sample_weight: Any = None,
        initial_epoch: int = 0,
        steps_per_epoch: int | None = None,
        validation_steps: int | None = None,
        validation_batch_size: int | None = None,
        validation_freq: Any = 1,
    ) -> keras.callbacks.History:
        data = self._checked(x, y, sample_weight, batch_size)
        validation_batch_size = validation_batch_size or batch_size
        if isinstance(validation_data, tuple | list):
            val_x, val_y, val_weight = keras.utils.unpack_x_y_sample_weight(validation_data)
            validation_data = self._checked(val_x, val_y, val_weight, validation_batch_size)
        else:
            validation_data = batches.batched(validation_data, validation_batch_size or 32)
        if class_weight:
            batches.check_class_weight(class_weight, self.num_classes)
        feeder = None
        if Feeder.takes(data[0], steps_per_epoch):
            if validation_split and validation_data is None:
                data, validation_data = _split(data, validation_split)
            if class_weight:
                data, class_weight = batches.weigh_classes(*data, class_weight), None
            feeder = Feeder(data, batch_size or 32, shuffle=bool(shuffle))
            data, shuffle = (backend.as_stream(feeder), None, None), False
        if isinstance(validation_data, tuple) and Feeder.takes(
            validation_data[0], validation_steps
        ):
            validation_data = backend.as_stream(
                Feeder(validation_data, validation_batch_size or 32)
            )
        # Validation shares the setting, and a burst would overrun `validation_steps`.
        unwatched = not (callbacks or validation_steps) and len(feeder or ()) >= _MANY_STEPS
        # First, so that a checkpoint of an epoch counts that epoch as done.
        callbacks = [Supervisor(feeder), *keras.tree.flatten(callbacks or [])]
        with backend.keeping_state(self, "train_function"), self._steps_in_bursts(unwatched):
            return super().fit(
                *data[:2],
                batch_size,
                epochs,
                verbose,
                callbacks,
                validation_split,
                validation_data,
                shuffle,
                class_weight,
                data[2],
                initial_epoch,
                steps_per_epoch,
                validation_steps,
                validation_batch_size,
                validation_freq,
            )

    def evaluate(
        self,
        x: Any = None,
        y: Any = None,
        batch_size: int | None = None,
        verbose: Any = "auto",
        sample_weight: Any = None,
        steps: int | None = None,
        callbacks: Any = None,
        return_dict: bool = False,
        **kwargs: Any,
    ) -> Any:
        """As `keras.Model.evaluate`, with each layer's loss only under `return_dict`.

        So `loss, accuracy = model.evaluate(x, y)` works as with any classifier.
        """
        x, y, sample_weight = data = self._checked(x, y, sample_weight, batch_size)
        if Feeder.takes(x, steps):
            x, y, sample_weight = backend.as_stream(Feeder(data, batch_size or 32)), None, None
        with backend.keeping_state(self, "test_function"):
            skipped = float(self.skipped_samples.numpy())
            logs = super().evaluate(
                x, y, batch_size, verbose, sample_weight, steps, callbacks, True, **kwargs
            )
        report_skipped(self, "Evaluation", since=skipped)
        if return_dict:
            return logs
        values = []
        for metric in self.metrics:
            if metric not in self._trackers:
                result = metric.result()
                values += [logs[n] for n in (result if isinstance(result, dict) else [metric.name])]
        return values if len(values) > 1 else values[0]


def _split(data: tuple[Any, ...], share: float) -> tuple[Any, Any]:
    """Holds out the last samples, as Keras does."""
    samples = len(data[0])
    cut = math.floor(samples * (1 - check_number("validation_split", share, high=1)))
    if not 0 < cut < samples:
        raise ValueError(
            f"validation_split={share} of {samples} samples leaves none to train or to validate "
            "on. Pass more samples, or another share."
        )
    first, last = (
        tuple(None if array is None else array[rows] for array in data)
        for rows in (slice(cut), slice(cut, None))
    )
    return first, last
