"""A list of FF layers with plain layers before and between them."""

import warnings
from collections.abc import Callable, Sequence
from typing import Any

import keras
import numpy as np
from keras import layers as plain_layers

from keras_ff import backend
from keras_ff.backend import Shape
from keras_ff.layers import FFLayer
from keras_ff.layers.ff_block import holds
from keras_ff.layers.standardizer import Standardizer
from keras_ff.networks import adaptation
from keras_ff.networks.base import Batch
from keras_ff.networks.inputs import Inputs, spec_config
from keras_ff.networks.layer_block import LayerBlock
from keras_ff.utils import tensors
from keras_ff.utils.arguments import serialize

_NORMALIZERS = (
    plain_layers.BatchNormalization,
    plain_layers.GroupNormalization,
    plain_layers.LayerNormalization,
)
_READ_TEXT = (plain_layers.TextVectorization, plain_layers.StringLookup, plain_layers.Hashing)


class Chain:
    """The network of the FF models. `keras_ff.networks.base.Network` explains its methods."""

    def __init__(self, layers: Sequence[Any]) -> None:
        self.layers, self.declared = list(layers), None
        if self.layers and isinstance(keras.tree.flatten(self.layers[0])[0], keras.KerasTensor):
            self.declared = self.layers.pop(0)
        _check_layers(self.layers)
        self.inputs = Inputs(self.declared, text=holds(self.layers[0], _READ_TEXT))
        ends = [i for i, layer in enumerate(self.layers) if isinstance(layer, FFLayer)]
        self.links = [
            LayerBlock(index, self.layers[start + 1 : end], self.layers[end])
            for index, (start, end) in enumerate(zip([-1, *ends], ends, strict=False))
        ]
        self.blocks: Sequence[Any] = self.links
        self.names = [link.layer.name for link in self.links]
        self.owned: dict[str, Any] = {"chain": self.layers, "standardizer": None}

    @property
    def convolves(self) -> bool:
        """Whether an FF layer holds a 2-D convolution."""
        return any(holds(link.layer, plain_layers.Conv2D) for link in self.links)

    def declare(self, x: Any) -> None:
        """Takes the shapes of the inputs from a first batch."""
        embeds = holds(self.layers[0], plain_layers.Embedding)

        def spec(part: Any) -> keras.KerasTensor:
            dtype = "int32" if embeds and "int" in str(part.dtype) else keras.config.floatx()
            shape = (None, *(part.shape[1:] or (() if tensors.is_text(part) else (1,))))
            return keras.KerasTensor(shape, "string" if tensors.is_text(part) else dtype)

        self.inputs.spec = keras.tree.map_structure(spec, x)

    def build(self) -> None:
        hidden = self.inputs.spec
        self.links[0].reads_text = tensors.is_text(hidden)
        for link in self.links:
            hidden = link.feed(hidden, Batch(None))
            layer = link.layer
            if link.index == 0 and layer.normalization == "auto" and not layer.takes_raw(hidden):
                axes = layer.feature_axes(len(hidden.shape) - 1)
                link.standardizer = Standardizer(axes, name="standardizer")
                self.owned["standardizer"] = link.standardizer
                hidden = link.standardizer(hidden)
            hidden = layer(hidden)
            for plain in link.plain:
                if plain.trainable_weights and not isinstance(plain, _NORMALIZERS):
                    warnings.warn(
                        f"Layer {plain.name!r} has weights, but no gradient reaches a plain "
                        "layer in an FF model. Wrap it in `keras_ff.layers.FFBlock` to train "
                        "it, or pass `trainable=False` to keep it as it is.",
                        stacklevel=2,
                    )

    def check(self, x: Any) -> None:
        error = self.inputs.misfit(x)
        if error is None:
            return
        if any(part.ndim != len(spec.shape) for part, spec in self.inputs.pairs(x)):
            raise error
        if self.origin is not None and x.shape[x.ndim - self.origin.ndim :] != self.origin.shape:
            raise error
        # Only the layers know whether they take other lengths, so they try one sample.
        try:
            with backend.Scope():
                hidden = self.prepare(keras.tree.map_structure(lambda part: part[:1], x))
                for link in self.links:
                    hidden = link(hidden, Batch(None))
        except Exception as cause:
            raise error from cause

    adapt = adaptation.adapt

    @property
    def origin(self) -> Any:
        """What is subtracted from the inputs, if they go straight to the standardiser."""
        first, spec = self.links[0], self.inputs.spec
        if first.plain or first.standardizer is None or keras.tree.is_nested(spec):
            return None
        return first.standardizer.origin if "float" in spec.dtype else None

    @property
    def converter(self) -> Callable[[Any], Any] | None:
        if self.links[0].reads_text:
            # Only TensorFlow has tensors of strings.
            return None if backend.NAME == "tensorflow" else self._look_up
        return _in_two_parts if self.origin is not None and self.origin.numpy().any() else None

    def _look_up(self, text: Any) -> Any:
        return tensors.to_numpy(self.layers[0](text))

    def convert(self, x: Any) -> Any:
        return converter(x) if (converter := self.converter) else x

    def prepare(self, x: Any) -> Any:
        if self.origin is None:
            return self.inputs.conform(x)
        if isinstance(x, dict) and "rounded" in x:
            return self.prepare(x["rounded"]) + self.inputs.conform(x["rest"])
        return self.inputs.conform(x) - self.origin

    def learns(self, index: int) -> bool:
        return self.links[index].layer.trainable

    def variables(self, index: int) -> list[keras.Variable]:
        return self.links[index].layer.trainable_weights

    def shapes(self) -> list[Shape]:
        return [link.layer.output.shape for link in self.links]

    def rows(self, index: int) -> list[keras.layers.Layer]:
        link = self.links[index]
        return [*link.plain, *filter(None, [link.standardizer]), link.layer]

    def get_config(self) -> dict[str, Any]:
        declared = None if self.declared is None else spec_config(self.declared)
        return {"layers": [serialize(layer) for layer in self.layers], "inputs": declared}


def _in_two_parts(x: Any) -> dict[str, np.ndarray]:
    """Two float32 arrays that add up to `x`, so that no digit is lost on the way to `origin`."""
    (x,) = keras.tree.flatten(x)
    rounded = x.astype("float32")
    with np.errstate(invalid="ignore"):
        return {"rounded": rounded, "rest": (x - rounded.astype("float64")).astype("float32")}


def _check_layers(layers: list[Any]) -> None:
    for layer in layers:
        if not isinstance(layer, keras.layers.Layer):
            raise ValueError(
                "`layers` must hold Keras layers, after an optional `keras.Input`, as in "
                f"`[keras_ff.layers.FFDense(500)]`. Received an entry: {layer!r}"
            )
    if not layers or not isinstance(layers[-1], FFLayer):
        raise ValueError(
            "`layers` must end with an FF layer, such as `keras_ff.layers.FFDense`. An FF "
            "model predicts from goodness, so leave out any output layer. "
            f"Received: layers={[type(layer).__name__ for layer in layers]}"
        )
    ff_layers = [layer for layer in layers if isinstance(layer, FFLayer)]
    if len({layer.name for layer in ff_layers}) < len(ff_layers):
        raise ValueError(
            "Each FF layer must be its own object with its own name: write "
            "`[FFDense(500) for _ in range(3)]`, not `[FFDense(500)] * 3`. "
            f"Received the names: {[layer.name for layer in ff_layers]}"
        )
