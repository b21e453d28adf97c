"""Writes TensorBoard event files, on any backend."""

import os
import weakref
from collections.abc import Mapping

import numpy as np
from tensorboard.compat.proto.summary_pb2 import Summary
from tensorboard.plugins.histogram.summary_v2 import histogram_pb

from keras_ff.callbacks.event_file import EventFile


class EventWriter:
    """One event file in `log_dir`, closed when the last user lets go of it."""

    def __init__(self, log_dir: str | os.PathLike[str]) -> None:
        self._key, self._file = os.fspath(log_dir), EventFile(log_dir)
        self.users = 0

    def release(self) -> None:
        self.users -= 1
        if not self.users:
            _OPEN.pop(self._key)
            self._file.close()

    def scalars(self, step: int, values: Mapping[str, float]) -> None:
        entries = [Summary.Value(tag=tag, simple_value=value) for tag, value in values.items()]
        self._add(step, Summary(value=entries))

    def histogram(self, step: int, tag: str, values: np.ndarray) -> None:
        # With TensorFlow loaded, TensorBoard makes TensorFlow's twin of `Summary`.
        self._add(step, Summary.FromString(histogram_pb(tag, values).SerializeToString()))

    def image(self, step: int, tag: str, png: bytes, width: int, height: int) -> None:
        image = Summary.Image(width=width, height=height, encoded_image_string=png)
        self._add(step, Summary(value=[Summary.Value(tag=tag, image=image)]))

    def _add(self, step: int, summary: Summary) -> None:
        self._file.add(step=step, summary=summary)


_OPEN: weakref.WeakValueDictionary[str, EventWriter] = weakref.WeakValueDictionary()


def writer_for(log_dir: str | os.PathLike[str]) -> EventWriter:
    """The one writer of a folder: TensorBoard may follow only its newest file."""
    key = os.fspath(log_dir)
    writer = _OPEN.get(key)
    _OPEN[key] = writer = writer or EventWriter(key)
    writer.users += 1
    return writer
