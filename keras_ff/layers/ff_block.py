"""Any Keras layer as an FF layer."""

from typing import Any

import keras
from keras import ops

from keras_ff.backend import Shape, Tensor, masks
from keras_ff.layers.ff_layer import FFLayer
from keras_ff.utils.arguments import register


@register
class FFBlock(FFLayer):
    """Trains any Keras layer or model from the goodness of its output.

    Gradients flow freely inside the block, and never out of it.

    Args:
        layer: A layer with one output. The first block of a model may take token ids, or a dict or
            a tuple of inputs, and gets those unscaled.
        activation: Applied to that output. In the first FF layer of an
            `FFClassifier` the label is added in between, so give the activation
            here and not to `layer`.
        **kwargs: The arguments of `FFLayer`.

    Examples:
        >>> block = ff.layers.FFBlock(keras.layers.Conv1D(8, 3), activation="relu")
        >>> tuple(block(np.ones((2, 10, 4))).shape)
        (2, 8, 8)
    """

    def __init__(self, layer: keras.layers.Layer, activation: Any = None, **kwargs: Any) -> None:
        super().__init__(activation, **kwargs)
        if not isinstance(layer, keras.layers.Layer) or isinstance(layer, FFLayer):
            raise ValueError(
                "FFBlock wraps one ordinary Keras layer. Put several in a "
                f"`keras.Sequential`. Received: layer={layer!r}"
            )
        self.layer = layer
        if not self.trainable:
            layer.trainable = False

    def build(self, input_shape: Any) -> None:
        shapes = _any_batch(input_shape)
        inputs = keras.tree.map_shape_structure(keras.KerasTensor, shapes)
        declared = getattr(self.layer, "inputs", None) or ()
        for tensor, like in zip(keras.tree.flatten(inputs), declared, strict=False):
            tensor._dtype = like.dtype
        self._built_for, self._sample_shape = str(shapes), tuple(self.layer(inputs).shape[1:])
        super().build(input_shape)

    def compute_output_shape(self, input_shape: Any) -> Shape:
        shapes = _any_batch(input_shape)
        if str(shapes) == self._built_for:
            return (None, *self._sample_shape)
        inputs = keras.tree.map_shape_structure(keras.KerasTensor, shapes)
        return self.layer.compute_output_spec(inputs).shape

    def takes_raw(self, inputs: Any) -> bool:
        """Several inputs and token ids go to `layer` as they are."""
        if keras.tree.is_nested(inputs):
            return True
        # An embedding of positions may stand beside floats, but those have a feature axis.
        ids = len(inputs.shape) == 2 and holds(self.layer, keras.layers.Embedding)
        return self.sequences and (ids or _starts_with_embedding(self.layer))

    def transform(self, inputs: Any, training: bool) -> Tensor:
        if self.sequences and _starts_with_embedding(self.layer):
            # Mixed precision would round ids that came as floats.
            inputs = ops.cast(inputs, "int32")
        with masks.quietly():
            return self.layer(inputs, training=training)

    def get_config(self) -> dict[str, Any]:
        layer = keras.saving.serialize_keras_object(self.layer)
        return {**super().get_config(), "layer": layer}

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> "FFBlock":
        layer = keras.saving.deserialize_keras_object(config["layer"])
        return cls(**{**config, "layer": layer})


def holds(layer: keras.layers.Layer, kinds: Any) -> bool:
    """Whether a layer is of one of these kinds, or has such a layer inside it."""
    return any(isinstance(part, kinds) for part in layer._flatten_layers())


def _any_batch(shapes: Any) -> Any:
    return keras.tree.map_shape_structure(lambda shape: (None, *shape[1:]), shapes)


def _starts_with_embedding(layer: keras.layers.Layer) -> bool:
    if isinstance(layer, keras.Sequential):
        return _starts_with_embedding(layer.layers[0])
    return isinstance(layer, keras.layers.Embedding)
