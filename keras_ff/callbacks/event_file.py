"""Writes a TensorBoard event file in the background, so that no fault of it can stop training."""

import collections
import itertools
import os
import threading
import time
from typing import Any

import tensorflow as tf
from tensorboard.compat.proto.event_pb2 import Event, SessionLog

from keras_ff.callbacks import files
from keras_ff.callbacks.runs import Run

_SECONDS_BETWEEN_WRITES = 2
_SECONDS_BETWEEN_RETRIES = 60
_SECONDS_TO_CLOSE = 20
_MARKS_FILE = ".run"


class EventFile:
    """TensorBoard's own writer raises in the training loop, and can wait for ever once it fails."""

    def __init__(self, log_dir: files.Place, run: Run) -> None:
        self._log_dir, self._run, self._first_marks = os.fspath(log_dir), run, run.marks
        # Tells TensorBoard to drop the steps that a killed run made after its last checkpoint.
        start = _record(step=run.step + 1, session_log=SessionLog(status=SessionLog.START))
        self._pending = collections.deque([start])
        self._folder = self._path = ""
        self._writer: Any = None
        self._fault: object = None
        self._warned = self._closing = False
        self._wake = threading.Event()
        self._thread = threading.Thread(target=self._work, daemon=True)
        self._thread.start()

    def add(self, **fields: Any) -> None:
        """Queues an `Event` with these fields."""
        self._pending.append(_record(**fields))
        self._report()

    def hurry(self) -> None:
        """Asks for a write now, without waiting for it."""
        if self._writer is not None:
            self._wake.set()

    def close(self) -> None:
        """Writes what is left, and gives up if that takes too long."""
        self._closing = True
        self._wake.set()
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
            self._wake.wait(pause)
            self._wake.clear()
            last = self._closing
            try:
                self._write(last)
                pause = _SECONDS_BETWEEN_WRITES
            except Exception as error:
                self._fault, self._writer, pause = error, None, _SECONDS_BETWEEN_RETRIES

    def _write(self, last: bool) -> None:
        marks = "\n".join(self._run.marks)
        records = [self._pending.popleft() for _ in range(len(self._pending))]
        if not records and not last:
            return
        # The folder may have been emptied since the last write.
        if not (self._path and tf.io.gfile.exists(self._path)):
            self._folder, self._writer = _folder_for(self._log_dir, self._first_marks), None
        files.replace(os.path.join(self._folder, _MARKS_FILE), marks.encode())
        if self._writer is None:
            self._path = os.path.join(self._folder, f"events.out.tfevents.{time.time():.6f}")
            self._writer = tf.io.TFRecordWriter(self._path)
            self._writer.write(_record(file_version="brain.Event:2"))
        for record in records:
            self._writer.write(record)
        self._writer.flush()
        if last:
            self._writer.close()


def _record(**fields: Any) -> bytes:
    return Event(wall_time=time.time(), **fields).SerializeToString()


def _folder_for(log_dir: str, marks: list[str]) -> str:
    """The folder that holds this run, or else the first free one of `log_dir`, `run_2`, …"""
    taken: dict[str, list[str]] = {}
    for number in itertools.count(1):
        folder = os.path.join(log_dir, f"run_{number}") if number > 1 else log_dir
        names = tf.io.gfile.listdir(folder) if tf.io.gfile.isdir(folder) else []
        if not any("tfevents" in name for name in names):
            break
        taken[folder] = []
        if _MARKS_FILE in names:
            with tf.io.gfile.GFile(os.path.join(folder, _MARKS_FILE)) as file:
                taken[folder] = file.read().split()
    return next((own for mark in marks for own in reversed(taken) if mark in taken[own]), folder)
