"""The figure of what a model's first layer has learned."""

import math
from collections.abc import Sequence
from typing import Any

import keras
import numpy as np

from keras_ff.plots import style, tiles
from keras_ff.utils.arguments import check_count
from keras_ff.utils.tensors import to_numpy

_KEY = "red: positive, blue: negative"


def first_layer(
    model: keras.Model, input_shape: Sequence[int] | None = None, count: int = 32, ax: Any = None
) -> Any:
    """Draws the weights of the strongest units in a model's first layer.

    A convolution's filters, and the units of a dense layer on images, are drawn as images. Any
    other layer is drawn as a table of inputs by units.

    Args:
        model: Any built Keras model.
        input_shape: The shape of one sample, such as `(28, 28)`. Give it if images were flattened
            before they reached the model.
        count: The most units to show.
        ax: The matplotlib axes to draw on.
    """
    kernel = to_numpy(_first_kernel(model)).astype("float32")
    if kernel.ndim == 2:
        shape = tuple(input_shape or _sample_shape(model))
        if None not in shape and math.prod(shape) == len(kernel):
            kernel = kernel.reshape(*shape, -1)
        elif input_shape:
            raise ValueError(
                f"The first layer reads {len(kernel)} values, so `input_shape` must hold as many. "
                f"Received: input_shape={shape}"
            )
    units = np.moveaxis(kernel, -1, 0)
    flat = units.reshape(len(units), -1)
    strongest = np.argsort(-np.linalg.norm(flat, axis=1))[: check_count("count", count)]
    # Each unit gets its own scale, on which zero lies in the middle.
    peaks = np.abs(flat[strongest]).max(axis=1, keepdims=True)
    shown = 0.5 + 0.5 * flat[strongest] / np.where(peaks > 0, peaks, 1)
    ax = style.get_axes(ax, size=(8, 4.8))
    title = f"What layer 1 has learned: the strongest {len(shown)} of {len(units)} units"
    if tiles.is_image(units.shape[1:]):
        tiles.draw(ax, shown.reshape(-1, *units.shape[1:]), "RdBu_r")
        in_colour = units.ndim == 4 and units.shape[-1] > 1
        key = "each unit's weights, in the colours that excite it" if in_colour else None
        return style.finish(ax, key or f"each unit's weights ({_KEY})", "", False, title)
    ax.imshow(shown, "RdBu_r", vmin=0, vmax=1, aspect="auto", interpolation="nearest")
    ax.set_yticks([])
    style.whole_ticks(ax)
    return style.finish(ax, f"input ({_KEY})", "unit", False, title)


def _first_kernel(model: keras.Model) -> keras.Variable:
    for layer in getattr(model, "ff_layers", model.layers):
        for weight in layer.weights:
            if weight.name.endswith(("kernel", "embeddings")):
                return weight
    raise ValueError("This model has no kernel to draw. Build or train it first.")


def _sample_shape(model: keras.Model) -> Sequence[Any]:
    """The shape of one sample, or `()` for a model with several inputs."""
    config = model.get_build_config() or {}
    shape = getattr(model, "input_shape", None) or config.get("input_shape")
    single = isinstance(shape, list | tuple) and not keras.tree.is_nested(shape[0])
    return getattr(model, "sample_shape", tuple(shape)[1:] if shape and single else ())
