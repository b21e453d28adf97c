"""The optimizer, the batch size and the epochs that nobody chose."""

import math
from typing import Any

import keras

from keras_ff import backend
from keras_ff.objectives.presets import Preset
from keras_ff.optimizers import DecayingAdam


def get_optimizer(identifier: Any, preset: Preset) -> keras.optimizers.Optimizer:
    if identifier == "auto":
        return DecayingAdam(preset.learning_rate, preset.decay_steps)
    optimizer = keras.optimizers.get(identifier)
    if optimizer is None:
        raise ValueError("`optimizer` cannot be None. Pass 'auto' or a Keras optimizer.")
    if any(part.global_clipnorm for part in backend.optimizers.parts(optimizer)):
        raise ValueError(
            "`global_clipnorm` makes each layer's step depend on the others' gradients, "
            "which local learning forbids. Use `clipnorm` or `clipvalue`."
        )
    return optimizer


def training_plan(
    samples: int, batch_size: int | None = None, epochs: int | None = None
) -> tuple[int, int]:
    """Fills in the batch size and the epochs. Small data gets more, or it would end unlearned."""
    batch_size = batch_size or min(200, max(32, samples // 20))
    steps = math.ceil(samples / batch_size)
    return batch_size, epochs or max(10, min(100, math.ceil(1000 / steps)))
