"""Turns whatever `fit`, `evaluate` and `predict` are given into checked batches."""

from typing import Any

import keras
import numpy as np

from keras_ff import backend
from keras_ff.training import arrays, batches
from keras_ff.training.arrays import Arrays
from keras_ff.training.streams import Stream

Source = Arrays | Stream


def inputs(model: Any, x: Any, batch_size: int, steps: int | None = None) -> Source:
    """A source of inputs that fit the model, which is built for them if need be."""
    network = model.network
    found = network.inputs.arrays(x)
    source: Source
    if found is None:
        source = Stream(x, network.inputs, batch_size, steps)
        found = source.sample(1)[0][0]
    else:
        samples = arrays.check_inputs(found, network.inputs.text)
        source = Arrays((found, None, None), np.arange(samples), batch_size)
    if not model.built:
        network.declare(found)
        model.build(None)
    network.check(found)
    return source


def labelled(
    model: Any, data: Any, batch_size: int, steps: int | None = None, class_weight: Any = None
) -> Source:
    """A source of inputs with their targets and weights. `data` is a tuple of those three."""
    x, y, weight = keras.utils.unpack_x_y_sample_weight(data)
    source, objective = inputs(model, x, batch_size, steps), model.objective
    if class_weight:
        arrays.check_class_weight(class_weight, objective.num_classes or 2)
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
    sample = source.sample()
    if model.objective.names_one_class:
        rows = [y for _, y, _ in sample if y is not None and y.ndim == 2]
        if any(((y > 0).sum(axis=1) > 1).any() for y in rows):
            raise ValueError(batches.MIXED_LABELS)
    sizes = [len(keras.tree.flatten(x)[0]) for x, _, _ in sample]
    weights = [np.ones(n) if b[2] is None else b[2] for n, b in zip(sizes, sample, strict=True)]
    weights = [np.nan_to_num(w.reshape(len(w), -1)[:, 0], posinf=0) for w in weights]
    model.network.adapt([(x, w) for (x, _, _), w in zip(sample, weights, strict=True)])
    model.objective.adapt([y for _, y, _ in sample])


def form(model: Any, batch: Any) -> str:
    """The structure and the ranks of a batch. TensorFlow needs a function for each form."""
    ranks = keras.tree.map_structure(lambda part: getattr(part, "ndim", None), batch)
    return f"{ranks}, converted: {model.network.converter() is not None}"


def for_keras(model: Any, source: Source) -> tuple[Any, str]:
    """What Keras's loops can read, and the form of its batches."""
    convert, (first,) = model.network.converter(), source.sample(1)
    if isinstance(source, Stream):
        return source.converted(convert, first), form(model, first)
    source.convert = convert
    return backend.as_stream(source), form(model, first)
