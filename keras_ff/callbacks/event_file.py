"""Writes a TensorBoard event file in the background, so that no fault of it can stop training."""

import collections
import os
import threading
import time
from typing import Any

import tensorflow as tf
from tensorboard.compat.proto.event_pb2 import Event

from keras_ff.callbacks import files

_SECONDS_BETWEEN_WRITES = 2
_SECONDS_BETWEEN_RETRIES = 60
_SECONDS_TO_CLOSE = 20


class EventFile:
    """TensorBoard's own writer raises in the training loop, and can wait for ever once it fails."""

    def __init__(self, log_dir: files.Place) -> None:
        self._log_dir = os.fspath(log_dir)
        self._pending: collections.deque[bytes] = collections.deque()
        self._path = ""
        self._writer: Any = None
        self._fault: object = None
        self._warned = False
        self._closing = threading.Event()
        self._thread = threading.Thread(target=self._work, daemon=True)
        self._thread.start()

    def add(self, **fields: Any) -> None:
        """Queues an `Event` with these fields."""
        self._pending.append(_record(**fields))
        self._report()

    def close(self) -> None:
        """Writes what is left, and gives up if that takes too long."""
        self._closing.set()
        self._thread.join(_SECONDS_TO_CLOSE)
        if self._thread.is_alive():
            self._fault = f"it has not answered for {_SECONDS_TO_CLOSE} seconds"
        self._report()

    def _report(self) -> None:
        if self._fault is not None and not self._warned:
            self._warned = True
            files.warn_unwritten(self._log_dir, self._fault)

    def _work(self) -> None:
        pause, last = 0, False
        while not last:
            last = self._closing.wait(pause)
            try:
                self._write([self._pending.popleft() for _ in range(len(self._pending))], last)
                pause = _SECONDS_BETWEEN_WRITES
            except Exception as error:
                self._fault, self._writer, pause = error, None, _SECONDS_BETWEEN_RETRIES

    def _write(self, records: list[bytes], last: bool) -> None:
        # The folder may have been emptied since the last write.
        if self._writer is None or not tf.io.gfile.exists(self._path):
            tf.io.gfile.makedirs(self._log_dir)
            self._path = os.path.join(self._log_dir, f"events.out.tfevents.{time.time():.6f}")
            self._writer = tf.io.TFRecordWriter(self._path)
            self._writer.write(_record(file_version="brain.Event:2"))
        for record in records:
            self._writer.write(record)
        self._writer.flush()
        if last:
            self._writer.close()


def _record(**fields: Any) -> bytes:
    return Event(wall_time=time.time(), **fields).SerializeToString()
