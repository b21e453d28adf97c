"""Names a model's layers by position. Keras's own names differ between models of one process."""

import keras

from keras_ff.plots.style import layer_name


def variable_owners(model: keras.Model) -> dict[int, str]:
    """The name of the layer that holds each variable, by the variable's `id`."""
    if hasattr(model, "block_variables"):
        groups = model.block_variables
    else:
        # A frozen layer counts, so that no name changes when it is unfrozen.
        groups = [
            layer.weights
            for layer in model.layers
            if layer.trainable_weights or (layer.weights and not layer.trainable)
        ]
    return {id(v): layer_name(index) for index, group in enumerate(groups) for v in group}


def layer_losses(model: keras.Model) -> dict[str, str]:
    """The name of the layer behind each log key that holds one layer's loss."""
    names = getattr(model, "block_names", ())
    return {f"{name}_loss": layer_name(index) for index, name in enumerate(names)}
