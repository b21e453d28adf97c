"""Turns a callback's numbers and pictures into TensorBoard's events, on any backend."""

from collections.abc import Mapping

import numpy as np
from tensorboard.compat.proto.summary_pb2 import Summary
from tensorboard.plugins.histogram.summary_v2 import histogram_pb

from keras_ff.callbacks.event_file import EventFile


class EventWriter:
    """One callback's access to an event file.

    `suffix` ends each tag, and keeps two callbacks of one kind apart. TensorBoard sorts by tag,
    so a leading `~` puts histograms and images after all scalars.
    """

    def __init__(self, file: EventFile, suffix: str) -> None:
        self.file, self._suffix = file, suffix

    def scalars(self, step: int, values: Mapping[str, float]) -> None:
        summary = Summary()
        for tag, value in values.items():
            summary.value.add(tag=tag + self._suffix, simple_value=value)
        self.file.add(step=step, summary=summary)

    def histogram(self, step: int, tag: str, values: np.ndarray) -> None:
        # With TensorFlow loaded, TensorBoard makes TensorFlow's twin of `Summary`.
        twin = histogram_pb(f"~{tag}{self._suffix}", values)
        self.file.add(step=step, summary=Summary.FromString(twin.SerializeToString()))

    def image(self, step: int, tag: str, png: bytes, width: int, height: int) -> None:
        image = Summary.Image(width=width, height=height, encoded_image_string=png)
        value = Summary.Value(tag=f"~figures/{tag}{self._suffix}", image=image)
        self.file.add(step=step, summary=Summary(value=[value]))
