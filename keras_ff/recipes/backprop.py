"""The backpropagation baseline of an FF model."""

from typing import Any

import keras

from keras_ff.layers import FFBlock, FFConv2D, FFDense
from keras_ff.models.base import FFModel


def backprop_twin(model: FFModel, optimizer: Any = None) -> keras.Sequential:
    """The same layers, untrained, under a softmax and ordinary backpropagation.

    It keeps the plain layers and the standardisation of the input. It leaves out the
    length normalisation, which only FF needs.

    Args:
        model: A built and compiled FF classifier.
        optimizer: By default, a fresh one with the settings of the model's.

    Examples:
        >>> model = ff.recipes.collaboration_paper((28, 28), num_classes=10)
        >>> ff.recipes.backprop_twin(model).output_shape
        (None, 10)
    """
    if not (model.built and model.compiled):
        raise ValueError("Build and compile the model before asking for its twin.")
    layers = [keras.Input(model.sample_shape)]
    for layer in model.chain:
        if layer is model.ff_layers[0] and model.standardizer is not None:
            layers.append(_copy(model.standardizer))
        layers += _plain(layer)
    layers += [keras.layers.Flatten(), keras.layers.Dense(model.num_classes, "softmax")]
    twin = keras.Sequential(layers)
    twin.compile(
        optimizer or _copy(model.optimizer), "sparse_categorical_crossentropy", metrics=["accuracy"]
    )
    return twin


def _copy(part: Any) -> Any:
    return part.from_config(part.get_config())


def _plain(layer: keras.layers.Layer) -> list[keras.layers.Layer]:
    if isinstance(layer, FFBlock):
        return [_copy(layer.layer), keras.layers.Activation(layer.activation)]
    if isinstance(layer, FFConv2D):
        grey = [keras.layers.Reshape((*layer.input.shape[1:], 1))] * (len(layer.input.shape) == 3)
        config = {
            **layer.convolution.get_config(),
            "name": layer.name,
            "activation": layer.activation,
        }
        return [*grey, keras.layers.Conv2D.from_config(config)]
    if isinstance(layer, FFDense):
        shared = keras.layers.Dense(1).get_config()
        config = {k: v for k, v in layer.get_config().items() if k in shared}
        return [keras.layers.Flatten(), keras.layers.Dense.from_config(config)]
    return [_copy(layer)]
