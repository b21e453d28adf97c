"""Keeps a model whole when a run is interrupted or a step fails."""

import contextlib
import signal
import threading
from collections.abc import Iterator
from typing import Any, Self

import keras

from keras_ff.backend.common import NAME


class DeferredInterrupt(keras.callbacks.Callback):
    """Holds Ctrl-C back until the next batch begins. A second Ctrl-C acts at once.

    In the middle of a step, some weights are new and others old. On JAX the old ones have been
    deleted, and the new ones are not stored yet.
    """

    _handler: Any = None
    _pending: Any = None

    def __enter__(self) -> Self:
        in_main_thread = threading.current_thread() is threading.main_thread()
        if in_main_thread and callable(signal.getsignal(signal.SIGINT)):
            self._handler = signal.signal(signal.SIGINT, self._hold)
        return self

    def __exit__(self, *_: Any) -> None:
        if self._handler is not None:
            signal.signal(signal.SIGINT, self._handler)
        self._deliver()

    def _hold(self, *interrupt: Any) -> None:
        self._deliver()
        self._pending = interrupt

    def _deliver(self, batch: int = 0, logs: Any = None) -> None:
        pending, self._pending = self._pending, None
        if pending:
            self._handler(*pending)

    on_train_batch_begin = on_test_batch_begin = _deliver


@contextlib.contextmanager
def keeping_state(model: keras.Model) -> Iterator[None]:
    """Leaves a model whole and usable if `fit` or `evaluate` raises."""
    # On JAX, Keras empties the variables before a step and refills them from its result.
    object.__setattr__(model, "_purge_model_variables", lambda **_: None)
    try:
        yield
    except BaseException:
        if NAME == "jax":
            model.jax_state_sync()
        # On TensorFlow, a function whose first trace failed can no longer create variables.
        model.train_function = model.test_function = None
        raise
