"""Hands batches to Keras's loops in the form that the backend reads fastest."""

from typing import Any

import keras

from keras_ff.backend.common import NAME

if NAME == "tensorflow":
    import tensorflow as tf


def as_stream(batches: keras.utils.PyDataset) -> Any:
    """What to pass to `fit` or `evaluate`, for batches that are trees of arrays.

    The autotuner of Keras's own pipeline for TensorFlow can oversleep at the end of an epoch, for
    as long as the epoch took.
    """
    if NAME != "tensorflow":
        return batches
    first = batches[0]
    flat = keras.tree.flatten(first)
    dtypes = [tf.as_dtype(part.dtype) for part in flat]

    def read(index: Any) -> Any:
        parts = tf.numpy_function(lambda i: keras.tree.flatten(batches[i]), [index], dtypes)
        pairs = zip(keras.tree.flatten(parts), flat, strict=True)
        shaped = [tf.ensure_shape(part, (None, *like.shape[1:])) for part, like in pairs]
        return keras.tree.pack_sequence_as(first, shaped)

    options = tf.data.Options()
    options.autotune.enabled = False
    indices = tf.data.Dataset.range(len(batches))
    read = tf.autograph.experimental.do_not_convert(read)
    return indices.map(read).prefetch(2).with_options(options)
