"""Turns whatever `fit`, `evaluate` and `predict` are given into checked batches."""

from typing import Any

import keras
import numpy as np

from keras_ff import backend
from keras_ff.training import arrays, metrics
from keras_ff.training.arrays import Arrays
from keras_ff.training.streams import Stream
from keras_ff.utils import labels

Source = Arrays | Stream


def inputs(model: Any, x: Any, batch_size: int, steps: int | None = None) -> Source:
    """A source of inputs that fit the model, which is built for them if need be."""
    network = model.network
    found = network.inputs.arrays(x)
    source: Source
    if found is None:
        source = Stream(x, network.inputs, batch_size, steps)
        found = source.first[0]
    else:
        samples = arrays.check_inputs(found, network.inputs.text)
        source = Arrays((found, None, None), np.arange(samples), batch_size)
    if not model.built:
        network.declare(found)
        model.build(network.inputs.shapes())
    network.check(found)
    return source


def labelled(
    model: Any, data: Any, batch_size: int, steps: int | None = None, class_weight: Any = None
) -> Source:
    """A source of inputs with their targets and weights. `data` is a tuple of those three."""
    x, y, weight = keras.utils.unpack_x_y_sample_weight(data)
    source, objective = inputs(model, x, batch_size, steps), model.objective
    if class_weight:
        shape = objective.output_shape() or (None, 2)
        if len(shape) > 2:
            raise ValueError(
                "`class_weight` needs one label per sample. To weigh tokens or pixels, pass a "
                "`sample_weight` with one value per position."
            )
        arrays.check_class_weight(class_weight, max(shape[-1] or 2, 2))
    if isinstance(source, Stream):
        if y is not None or weight is not None:
            raise ValueError("A stream brings its own targets and weights. Leave out the arrays.")
        return source
    y, samples = objective.check_targets(y), len(source.rows)
    arrays.check_lengths(samples, y=y)
    weight = arrays.check_weights(samples, weight, by_position=not objective.drops_unweighted)
    if class_weight:
        weight = arrays.weigh_classes(y, weight, class_weight)
    dropped = weight is not None and objective.drops_unweighted
    return Arrays(
        (source.data[0], y, weight), np.flatnonzero(weight) if dropped else source.rows, batch_size
    )


def adapt(model: Any, source: Source) -> None:
    """Shows the model a sample of its training data, and refuses labels that it would misread."""
    sample, objective, weighted = source.sample(), model.objective, []
    for x, y, given in sample:
        size = len(keras.tree.flatten(x)[0])
        weight = np.ones(size) if given is None else given.reshape(size, -1)[:, 0]
        if objective.names_one_class:
            weight = weight * labels.check_stream(y, objective.num_classes)
        weighted.append((x, np.nan_to_num(weight, posinf=0)))
    model.network.adapt(weighted)
    model.objective.adapt([_counted(y, weight) for _, y, weight in sample])


def _counted(y: Any, weight: Any) -> Any:
    """The targets whose weight is above 0."""
    if not isinstance(y, np.ndarray) or weight is None:
        return y
    kept = weight.ravel() > 0 if weight.size == len(y) else weight > 0
    return y[kept] if y.shape[: kept.ndim] == kept.shape else y


def form(model: Any, batch: Any) -> str:
    """The structure and the ranks of a batch. TensorFlow needs a function for each form."""
    ranks = keras.tree.map_structure(lambda part: getattr(part, "ndim", None), batch)
    return f"{ranks}, converted: {model.network.converter is not None}"


def for_keras(model: Any, source: Source) -> tuple[Any, str]:
    """What Keras's loops can read, and the form of its batches."""
    convert = model.network.converter
    first = source.first
    metrics.build(model, first[1])
    if isinstance(source, Stream):
        return source.converted(convert), form(model, first)
    source.convert = convert
    return backend.as_stream(source), form(model, first)
