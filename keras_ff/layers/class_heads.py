"""Heads, which read one goodness per class from a layer's activities."""

import functools
from typing import Any

import keras
import numpy as np
from keras import ops

from keras_ff.backend import Shape, Tensor, masks
from keras_ff.layers.ff_layer import FFLayer
from keras_ff.utils import tensors

NORMALIZERS: dict[str, Any] = {
    "layer": keras.layers.LayerNormalization,
    "batch": functools.partial(keras.layers.BatchNormalization, momentum=0.9),
}


def _pooled_squares(activities: Tensor) -> Tensor:
    if len(activities.shape) == 3:
        return tensors.mean_over_steps(ops.square(activities), masks.get(activities))
    return ops.mean(ops.square(activities), axis=tuple(range(1, len(activities.shape) - 1)))


def _mean_by_region(images: Tensor, rows: int, columns: int) -> Tensor:
    """Average pooling, with zeros beyond the lower and the right edge."""
    _, height, width, _ = images.shape
    if height % rows or width % columns:
        images = ops.pad(images, [(0, 0), (0, -height % rows), (0, -width % columns), (0, 0)])
    if rows == columns == 1:
        return images
    return ops.average_pool(images, (rows, columns), (rows, columns), data_format="channels_last")


class ClassHead(keras.layers.Layer):
    """Maps `(samples, ..., channels)` activities to `(samples, classes)` goodness."""

    def __init__(self, layer: FFLayer, num_classes: int, **kwargs: Any) -> None:
        super().__init__(dtype="float32", **kwargs)
        self.goodness, self.num_classes = layer.goodness, num_classes
        self.supports_masking, self.stepwise = True, layer.is_sequence(layer.output.shape)

    def compute_mask(self, inputs: Tensor, previous_mask: Tensor) -> None:
        """The goodness has no steps left."""

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        return (input_shape[0], self.num_classes)


class ClassGroups(ClassHead):
    """Gives each class a run of the units or channels; their goodness is the class's.

    Where the width does not divide, the first classes get one more. A channel's activity is its
    root mean square over the positions.
    """

    def build(self, input_shape: Shape) -> None:
        self.size, self.larger = divmod(input_shape[-1] or 0, self.num_classes)
        if not self.size:
            raise ValueError(
                f"Class groups need a unit for each of the {self.num_classes} classes. Widen the "
                f"layer, or pass head='projection'. Received: a layer of {input_shape[-1]} units"
            )

    def call(self, activities: Tensor) -> Tensor:
        if len(activities.shape) > 2:
            activities = ops.sqrt(_pooled_squares(activities) + keras.config.epsilon())
        cut = self.larger * (self.size + 1)
        runs = [(activities[:, :cut], self.size + 1), (activities[:, cut:], self.size)]
        parts = [
            ops.reshape(self.goodness(ops.reshape(run, (-1, size))), (-1, run.shape[1] // size))
            for run, size in runs
            if run.shape[1]
        ]
        return ops.concatenate(parts, axis=1)


class ClassProjection(ClassHead):
    """A learned matrix on the activities, or on each channel's mean square over the positions.

    Args:
        regions: Pool an image in up to this many rows and columns of regions, each for itself.
        normalization: Centre and scale an image's pooled squares by `"layer"` or by `"batch"`.
        shielded: The goodness sends no gradient into the layer. A second matrix does, and its
            goodness follows the first's, for an output of `2 · classes` columns.
        filters: If not 0, read an image through a convolution of each region's largest activities.
    """

    def __init__(
        self,
        layer: FFLayer,
        num_classes: int,
        regions: int = 1,
        normalization: str | None = None,
        shielded: bool = False,
        filters: int = 0,
        **kwargs: Any,
    ) -> None:
        # The convolution is quicker in the layer's own type.
        super().__init__(layer, num_classes, autocast=False, **kwargs)
        self.regions, self.normalization, self.shielded = regions, normalization, shielded
        self.filters, self._layer_policy = filters, layer.dtype_policy

    def build(self, input_shape: Shape) -> None:
        lengths = input_shape[1:-1]
        self._window, self._cells, self.normalizer = None, 1, None
        if self.regions > 1 and len(lengths) == 2 and None not in lengths:
            sizes = np.array(lengths)
            window = -(-sizes // self.regions)
            self._window, self._cells = window.tolist(), int(np.prod(-(-sizes // window)))
        width, self.convolution = self._cells * (input_shape[-1] or 0), None
        if self.filters and self._window is not None:
            width, self.convolution = self._cells * self.filters, self._convolution(input_shape)
        if self.normalization is not None and len(lengths) == 2:
            self.normalizer = NORMALIZERS[self.normalization](
                epsilon=1e-5, center=False, scale=False, dtype="float32"
            )
            self.normalizer.build((None, width))
        shape = (width, self.num_classes)
        self.kernel = self.add_weight(shape, "glorot_uniform", name="kernel")
        if self.shielded:
            self.own_kernel = self.add_weight(shape, "glorot_uniform", name="own_kernel")

    def _convolution(self, input_shape: Shape) -> keras.layers.Layer:
        """It stands in for the layers above, so this one keeps features that only they can use."""
        options = {"dtype": self._layer_policy}
        parts = [
            keras.Input((None, None, input_shape[-1]), dtype=self._layer_policy.compute_dtype),
            keras.layers.MaxPool2D(self._window, padding="same", **options),
            NORMALIZERS[self.normalization or "layer"](center=False, scale=False, **options),
            keras.layers.Conv2D(self.filters, 3, padding="same", activation="relu", **options),
        ]
        return keras.Sequential(parts, name="convolution")

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        return (input_shape[0], self.num_classes * (1 + self.shielded))

    def call(self, activities: Tensor, training: bool = False) -> Tensor:
        if self.convolution is not None:
            activities = self.convolution(activities, training=training)
        activities = masks.attach(ops.cast(activities, "float32"), masks.get(activities))
        if self.convolution is not None:
            activities = tensors.flatten(ops.square(activities))
        elif self._window is not None:
            activities = tensors.flatten(_mean_by_region(ops.square(activities), *self._window))
        elif len(activities.shape) > 2:
            activities = _pooled_squares(activities)
        if self.normalizer is not None:
            activities = self.normalizer(activities, training=training)
        if not self.shielded:
            return self._project(activities, self.kernel)
        voting = self._project(ops.stop_gradient(activities), self.kernel)
        return ops.concatenate([voting, self._project(activities, self.own_kernel)], axis=1)

    def _project(self, features: Tensor, kernel: keras.Variable) -> Tensor:
        scores = ops.matmul(features, kernel) * self._cells**-0.5
        # Goodness is never negative. A softmax and a vote are blind to this shift.
        return scores - ops.min(scores, axis=1, keepdims=True)
