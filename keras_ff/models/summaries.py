"""The rows of `summary()`."""

from typing import Any

import keras

from keras_ff.networks.base import Weights


def summary(model: Any, *args: Any, **kwargs: Any) -> None:
    """As `keras.Model.summary`, with the layers and their heads in the order of running."""
    rows, depth = [], len(model.block_names)
    for index in range(depth):
        rows += model.network.rows(index) + (model.objective.parts(index) if model.built else [])
    rows = [Weights(row.name, [row]) if isinstance(row, keras.Variable) else row for row in rows]
    # Keras lists a model's layers in the order that they were assigned.
    stand_in = keras.Model(name=model.name)
    stand_in.rows = rows + [a for a in model.layers if a is getattr(model, "readout", None)]
    stand_in.built = model.built
    stand_in.compiled, stand_in.optimizer = model.compiled, getattr(model, "optimizer", None)
    stand_in.summary(*args, **kwargs)
