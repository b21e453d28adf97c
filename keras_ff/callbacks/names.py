"""Names a model's layers by position. Keras's own names differ between models of one process."""

import keras

from keras_ff.backend import Logs
from keras_ff.plots.style import layer_name
from keras_ff.utils.tensors import to_numpy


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


def tagged(model: keras.Model, logs: Logs) -> dict[str, float]:
    """An epoch's losses and metrics, under the tags of `CurvesPlot.history`."""
    layers, found = layer_losses(model), {}
    for key, value in logs.items():
        name, held_out = key.removeprefix("val_"), key.startswith("val_")
        if to_numpy(value).dtype.kind not in "fiub" or key == "learning_rate":
            continue
        tag = f"{name}/{'validation' if held_out else 'training'}"
        if name in layers:
            tag = f"loss_by_layer{'_validation' * held_out}/{layers[name]}"
        found[tag] = float(to_numpy(value).mean())  # Some metrics have one value per class.
    return found
