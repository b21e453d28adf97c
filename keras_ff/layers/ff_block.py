"""Any Keras layer as an FF layer."""

from typing import Any

import keras

from keras_ff.backend import Shape, Tensor
from keras_ff.layers.ff_layer import FFLayer
from keras_ff.utils.arguments import register


@register
class FFBlock(FFLayer):
    """Trains any Keras layer or model from the goodness of its output.

    Gradients flow freely inside the block, and never out of it.

    Args:
        layer: A layer with one input and one output.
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

    def build(self, input_shape: Shape) -> None:
        outputs = self.layer(keras.KerasTensor((None, *input_shape[1:])))
        self._sample_shape = tuple(outputs.shape[1:])
        super().build(input_shape)

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        return (input_shape[0], *self._sample_shape)

    def transform(self, inputs: Tensor, training: bool) -> Tensor:
        return self.layer(inputs, training=training)

    def get_config(self) -> dict[str, Any]:
        layer = keras.saving.serialize_keras_object(self.layer)
        return {**super().get_config(), "layer": layer}

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> "FFBlock":
        layer = keras.saving.deserialize_keras_object(config["layer"])
        return cls(**{**config, "layer": layer})
