"""Runs Keras's batch normalisation and Adam as one TensorFlow operation each.

Keras writes them as many small operations. Without XLA to join those, each makes a temporary as
large as its input, and a gradient keeps several. The operations themselves take memory too.
"""

import contextlib
import functools
from collections.abc import Iterator
from typing import Any

import keras
from keras.layers import BatchNormalization
from keras.optimizers import Adam

from keras_ff.backend.common import NAME, Tensor
from keras_ff.backend.optimizers import parts

if NAME == "tensorflow":
    import tensorflow as tf


@contextlib.contextmanager
def fusing(model: keras.Model) -> Iterator[None]:
    """The scope in which to trace a model's train step. Subclasses keep their own formulas."""
    if NAME != "tensorflow" or model.jit_compile or tf.distribute.has_strategy():
        yield
        return
    swaps: list[Any] = [
        (layer, "call", _normalize)
        for layer in model._flatten_layers()
        if type(layer) is BatchNormalization and not getattr(layer, "renorm", False)
    ]
    swaps += [
        (part, "update_step", _adam_step)
        for part in parts(model.optimizer)
        if type(part).update_step is Adam.update_step and not part.amsgrad
    ]
    swaps = [swap for swap in swaps if swap[1] not in vars(swap[0])]
    for owner, name, function in swaps:
        vars(owner)[name] = functools.partial(function, owner)
    try:
        yield
    finally:
        for owner, name, _ in swaps:
            del vars(owner)[name]


def _normalize(layer: Any, inputs: Tensor, training: Any = None, mask: Tensor = None) -> Tensor:
    images = len(inputs.shape) == 4 and layer.axis in (-1, 3) and mask is None
    if not (training and layer.trainable and images and layer.variable_dtype == "float32"):
        return BatchNormalization.call(layer, inputs, training, mask)
    channels = inputs.shape[-1]
    outputs, mean, variance, *_ = tf.raw_ops.FusedBatchNormV3(
        x=tf.cast(inputs, "float32"),
        scale=tf.cast(layer.gamma, "float32") if layer.scale else tf.ones(channels),
        offset=tf.cast(layer.beta, "float32") if layer.center else tf.zeros(channels),
        mean=[],
        variance=[],
        epsilon=layer.epsilon,
    )
    # The operation divides the variance by one less than the count, and Keras by the count.
    count = tf.cast(tf.reduce_prod(tf.shape(inputs)[:3]), "float32")
    variance *= (count - 1) / count
    for moving, value in ((layer.moving_mean, mean), (layer.moving_variance, variance)):
        moving.assign(moving * layer.momentum + value * (1 - layer.momentum))
    return tf.cast(outputs, layer.compute_dtype)


def _adam_step(optimizer: Any, gradient: Tensor, variable: Any, learning_rate: Tensor) -> None:
    index = optimizer._get_variable_index(variable)
    settings = optimizer.iterations + 1, learning_rate, optimizer.beta_1, optimizer.beta_2
    step, rate, beta_1, beta_2 = (keras.ops.cast(each, variable.dtype) for each in settings)
    tf.raw_ops.ResourceApplyAdam(
        var=variable.handle,
        m=optimizer._momentums[index].value.handle,
        v=optimizer._velocities[index].value.handle,
        beta1_power=beta_1**step,
        beta2_power=beta_2**step,
        lr=rate,
        beta1=beta_1,
        beta2=beta_2,
        epsilon=optimizer.epsilon,
        grad=tf.cast(tf.convert_to_tensor(gradient), variable.dtype),
    )
