"""The optimizer, the batch size and the epochs that nobody chose."""

import math
from typing import Any

import keras

from keras_ff import backend
from keras_ff.objectives.presets import Preset
from keras_ff.optimizers import DecayingAdam
from keras_ff.utils.arguments import check_count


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
    samples: int, batch_size: int | None = None, epochs: int | None = None, steps: int = 1000
) -> tuple[int, int]:
    """Fills in the batch size, and the epochs that come to about `steps` batches."""
    if batch_size is None:
        batch_size = min(200, max(32, samples // 20))
    batches = math.ceil(samples / check_count("batch_size", batch_size))
    if epochs is None:
        epochs = max(10, min(100, math.ceil(steps / batches)))
    return batch_size, check_count("epochs", epochs)
