"""Keras's dropout and noise layers, with random numbers that are quick under XLA.

On a CPU, XLA's own random numbers can take longer than the rest of a dense step. These come from a
hash of the layer's seed and each value's position.
"""

import math
from typing import Any

import keras
from keras import layers, ops

from keras_ff.backend import masks
from keras_ff.backend.common import NAME, Tensor

# What SELU tends to for very negative inputs.
_SELU_FLOOR = -1.7580993408473766


def _normal(uniform: Tensor) -> Tensor:
    return math.sqrt(2) * ops.erfinv(2 * uniform - 1)


def _dropout(layer: Any, x: Tensor, uniform: Tensor) -> Tensor:
    return ops.where(uniform >= layer.rate, x / (1 - layer.rate), ops.zeros_like(x))


def _alpha_dropout(layer: Any, x: Tensor, uniform: Tensor) -> Tensor:
    spread = math.sqrt((1 - layer.rate) * (1 + layer.rate * _SELU_FLOOR**2))
    return (ops.where(uniform >= layer.rate, x, _SELU_FLOOR) - _SELU_FLOOR * layer.rate) / spread


def _gaussian_dropout(layer: Any, x: Tensor, uniform: Tensor) -> Tensor:
    return x * ops.cast(1 + math.sqrt(layer.rate / (1 - layer.rate)) * _normal(uniform), x.dtype)


def _gaussian_noise(layer: Any, x: Tensor, uniform: Tensor) -> Tensor:
    return x + ops.cast(layer.stddev * _normal(uniform), x.dtype)


FORMULAS = {
    layers.Dropout: _dropout,
    layers.AlphaDropout: _alpha_dropout,
    layers.GaussianDropout: _gaussian_dropout,
    layers.GaussianNoise: _gaussian_noise,
}


def call(layer: layers.Layer, inputs: Any, training: bool) -> Any:
    """Calls a plain layer."""
    formula = FORMULAS.get(type(layer)) if training and NAME != "torch" else None
    # A layer without a seed generator has a rate of 0.
    usual = hasattr(layer, "seed_generator") and getattr(layer, "noise_shape", None) is None
    if formula is None or not usual or getattr(layer, "rate", 0) == 1:
        return layer(inputs, training=training)
    x = ops.cast(inputs, layer.compute_dtype)
    return masks.attach(formula(layer, x, _uniform(x, layer.seed_generator)), masks.get(inputs))


def _uniform(like: Tensor, generator: keras.random.SeedGenerator) -> Tensor:
    """float32 numbers strictly between 0 and 1."""
    seed, count = ops.unstack(ops.cast(generator.next(), "uint32"))
    positions = ops.cast(ops.arange(math.prod(ops.shape(like)), dtype="int32"), "uint32")
    bits = _hash(ops.bitwise_xor(_hash(positions), _hash(_hash(seed) + count)))
    upper = ops.cast(ops.cast(ops.right_shift(bits, 9), "int32"), "float32")
    return ops.reshape((upper + 0.5) / 2**23, ops.shape(like))


def _hash(bits: Tensor) -> Tensor:
    """The last step of MurmurHash3, in which each bit changes half of all bits."""
    for shift, factor in ((16, 0x85EBCA6B), (13, 0xC2B2AE35), (16, 1)):
        mixed = ops.bitwise_xor(bits, ops.right_shift(bits, shift))
        bits = mixed * ops.convert_to_tensor(factor, "uint32")
    return bits
