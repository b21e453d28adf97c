"""A list of FF layers with plain layers before and between them."""

import math
import warnings
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import keras
import numpy as np
from keras import layers as plain_layers
from keras import ops

from keras_ff import backend
from keras_ff.backend import Tensor, masks
from keras_ff.layers import FFBlock, FFLayer
from keras_ff.layers.ff_block import holds
from keras_ff.layers.standardizer import Standardizer
from keras_ff.networks.base import Batch
from keras_ff.networks.inputs import Inputs, spec_config
from keras_ff.utils import tensors
from keras_ff.utils.arguments import serialize
from keras_ff.utils.normalization import normalize

#: From a pre-activation to the `(samples or 1, candidates, units)` embeddings to add to it.
Labeller = Callable[[Tensor], Tensor]

_NORMALIZERS = (
    plain_layers.BatchNormalization,
    plain_layers.GroupNormalization,
    plain_layers.LayerNormalization,
)
_READ_TEXT = (plain_layers.TextVectorization, plain_layers.StringLookup, plain_layers.Hashing)
_MOST_ROWS = 4096


class Activity(NamedTuple):
    """What an FF layer made of a batch, with one row for each sample and candidate."""

    preactivation: Tensor
    values: Tensor


class Features(NamedTuple):
    """An FF layer's inputs, which any number of passes can share."""

    values: Any


class LayerBlock:
    """One FF layer, behind the plain layers that feed it."""

    def __init__(self, index: int, plain: list[Any], layer: FFLayer) -> None:
        self.index, self.indices = index, range(index, index + 1)
        self.plain, self.layer = plain, layer
        self.standardizer: Standardizer | None = None
        #: Whether to bring standardised inputs to nearly one length.
        self.shortens = False
        #: What the pre-activation is multiplied by.
        self.gain = 1.0
        #: Whether the first plain layer turns strings into numbers.
        self.reads_text = False

    def feed(self, inputs: Any, batch: Batch) -> Any:
        """Runs the plain layers."""
        # A black box may have no derivative at all, so it never sees a traced value.
        hidden = masks.apply(lambda t: t if _is_text(t) else ops.stop_gradient(t), inputs)
        for layer in self.plain:
            if layer is self.plain[0] and self.reads_text and not _is_text(hidden):
                continue  # `Chain.converter` has run it.
            # Dropout stays on throughout; statistics freeze with the layer that they feed.
            training = self.index in batch.learners if layer.weights else bool(batch.learners)
            hidden = backend.xla.call(layer, hidden, training)
        if keras.tree.is_nested(hidden) and not isinstance(self.layer, FFBlock):
            parts = [ops.cast(part, "float32") for part in keras.tree.flatten(hidden)]
            hidden = ops.concatenate([tensors.flatten(part) for part in parts], axis=1)
        return hidden

    def features(self, inputs: Any, batch: Batch) -> Features:
        """Runs the plain layers and the standardiser, unless that has been done."""
        if isinstance(inputs, Features):
            return inputs
        hidden, layer = self.feed(inputs, batch), self.layer
        learning = self.index in batch.learners
        if self.standardizer is not None:
            mask = masks.get(hidden) if layer.sequences else None
            hidden = masks.zero_padding(ops.stop_gradient(hidden), mask)
            hidden = self.standardizer(hidden, training=learning, weight=batch.weight)
            if self.shortens:
                # The offset leaves a trace of the length, which with few features may be the class.
                offset = 0.1 + 4 / math.prod(size or 1 for size in hidden.shape[1:])
                hidden = masks.zero_padding(hidden, mask)
                hidden = normalize(hidden, "rms", layer.is_sequence(hidden.shape), offset)
        return Features(hidden)

    def respond(
        self, inputs: Any, batch: Batch, label: Labeller | None = None
    ) -> Iterator[list[Activity]]:
        """The activity of each layer at each step in time. This block has one of both."""
        (hidden,), layer = self.features(inputs, batch), self.layer
        learning, seen = self.index in batch.learners, []

        def hook(preactivation: Tensor) -> Tensor:
            if self.gain != 1:
                preactivation = masks.attach(preactivation * self.gain, masks.get(preactivation))
            seen.append(add_labels(preactivation, label(preactivation)) if label else preactivation)
            return seen[-1]

        values = layer.run(hidden, learning, self.standardizer is not None, hook)
        if not seen:
            # The layer has a `call` of its own, so the label can only follow it.
            values = layer.activate(hook(values)) if label else hook(values)
        yield [Activity(seen[-1], values)]

    def __call__(self, inputs: Any, batch: Batch) -> Tensor:
        return next(self.respond(inputs, batch))[0].values


def add_labels(preactivation: Tensor, embedded: Tensor) -> Tensor:
    """Adds each candidate's embedding at every position. The result has a row for each."""
    mask = masks.get(preactivation)
    mask = None if mask is None else ops.repeat(mask, embedded.shape[1], axis=0)
    for _ in preactivation.shape[2:]:
        embedded = ops.expand_dims(embedded, 2)
    rows = tensors.fold(preactivation[:, None] + ops.cast(embedded, preactivation.dtype))
    return masks.attach(rows, mask)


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

    def declare(self, x: Any) -> None:
        """Takes the shapes of the inputs from a first batch."""
        embeds = holds(self.layers[0], plain_layers.Embedding)

        def spec(part: Any) -> keras.KerasTensor:
            dtype = "int32" if embeds and "int" in str(part.dtype) else keras.config.floatx()
            shape = (None, *(part.shape[1:] or (() if _is_text(part) else (1,))))
            return keras.KerasTensor(shape, "string" if _is_text(part) else dtype)

        self.inputs.spec = keras.tree.map_structure(spec, x)

    def build(self) -> None:
        hidden = self.inputs.spec
        self.links[0].reads_text = _is_text(hidden)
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
        if self._shifts and x.shape[x.ndim - len(self.origin.shape) :] != self.origin.shape:
            raise error
        # Only the layers know whether they take other lengths, so they try one sample.
        try:
            with backend.Scope():
                hidden = self.prepare(keras.tree.map_structure(lambda part: part[:1], x))
                for link in self.links:
                    hidden = link(hidden, Batch(None))
        except Exception as cause:
            raise error from cause

    def adapt(self, sample: list[tuple[Any, Any]]) -> None:
        first = self.links[0]
        standardizer = first.standardizer
        if standardizer is None or not standardizer.trainable:
            return
        # A frozen layer keeps the raw inputs that it knows. Batch normalisation gives other values
        # in training than it would give here.
        fresh = not standardizer.count.numpy()
        if (fresh and not first.layer.trainable) or any(
            layer.trainable and holds(layer, plain_layers.BatchNormalization)
            for layer in first.plain
        ):
            return
        rows, weights = map(np.concatenate, zip(*map(self._feature_rows, sample), strict=True))
        kept = np.flatnonzero((weights > 0) & np.isfinite(rows).all(axis=1))
        if len(kept) > _MOST_ROWS:
            kept = np.random.default_rng(0).choice(kept, _MOST_ROWS, replace=False)
        if len(kept):
            standardizer.adapt(rows[kept], weights[kept], self._shifts)

    def _feature_rows(self, batch: tuple[Any, Any]) -> tuple[np.ndarray, np.ndarray]:
        """What the standardiser will see, with a row for each position, and the rows' weights."""
        (x, weight), first, mask = batch, self.links[0], None
        assert first.standardizer is not None
        if not self._shifts:
            with backend.Scope():
                x = first.feed(self.prepare((self.converter() or _same)(x)), Batch(None))
            x, mask = tensors.to_numpy(x), masks.get(x) if first.layer.sequences else None
        elif keras.tree.is_nested(x):
            (x,) = keras.tree.flatten(x)
        rows = x.reshape(len(x), -1, math.prod(first.standardizer.mean.shape))
        weights = np.broadcast_to(weight[:, None] / rows.shape[1], rows.shape[:2])
        if mask is not None and first.standardizer.feature_axes == 1:
            weights = weights * tensors.to_numpy(mask)
        elif mask is not None:
            rows = (x * tensors.to_numpy(mask)[..., None]).reshape(rows.shape)
        return rows.reshape(-1, rows.shape[2]), weights.ravel()

    @property
    def _shifts(self) -> bool:
        """Whether the inputs go straight to the standardiser, so that it may move their origin."""
        first = self.links[0]
        direct = not (first.plain or keras.tree.is_nested(self.inputs.spec))
        return direct and first.standardizer is not None and "float" in self.inputs.spec.dtype

    @property
    def origin(self) -> Any:
        return self.owned["standardizer"].origin if self._shifts else None

    def converter(self) -> Callable[[Any], Any] | None:
        first = self.layers[0]
        if backend.NAME != "tensorflow" and self.links[0].reads_text:
            # Only TensorFlow has tensors of strings.
            return lambda x: tensors.to_numpy(first(x))
        return _in_two_parts if self._shifts and self.origin.numpy().any() else None

    def prepare(self, x: Any) -> Any:
        if not self._shifts:
            return self.inputs.conform(x)
        if isinstance(x, dict) and "rounded" in x:
            return self.prepare(x["rounded"]) + self.inputs.conform(x["rest"])
        return self.inputs.conform(x) - self.origin

    def learns(self, index: int) -> bool:
        return self.links[index].layer.trainable

    def variables(self, index: int) -> list[keras.Variable]:
        return self.links[index].layer.trainable_weights

    def largest_output(self, x: Any) -> int:
        longest = max((n or 1 for part in keras.tree.flatten(x) for n in part.shape[1:]), default=1)
        shapes = [link.layer.output.shape[1:] for link in self.links]
        return max(math.prod(length or longest for length in shape) for shape in shapes)

    def rows(self, index: int) -> list[keras.layers.Layer]:
        link = self.links[index]
        return [*link.plain, *filter(None, [link.standardizer]), link.layer]

    def get_config(self) -> dict[str, Any]:
        declared = None if self.declared is None else spec_config(self.declared)
        return {"layers": [serialize(layer) for layer in self.layers], "inputs": declared}


def _same(x: Any) -> Any:
    return x


def _is_text(tensor: Any) -> bool:
    dtype = getattr(tensor, "dtype", None)
    return str(getattr(dtype, "name", dtype)) in ("string", "object")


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
