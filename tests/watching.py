"""A model that costs nothing to train, and readers of what the callbacks write."""

import keras
import numpy as np
from helpers import fit
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator


def fixed_model(optimizer=None, inputs=1, **options):
    """Predicts 0 for a zero input, so that its absolute error is the target."""
    model = keras.Sequential([keras.Input((inputs,)), keras.layers.Dense(1, use_bias=False)])
    model.compile(optimizer or "sgd", "mae", **options)
    return model


def fit_losses(model, losses, *callbacks, **options):
    """Trains a `fixed_model` on batches that have these losses."""
    x, y = np.zeros((len(losses), 1), "float32"), np.float32(losses)
    return fit(model, x, y, callbacks=list(callbacks), **{"batch_size": 1, **options})


def at_step(step, action):
    """A callback that acts before this batch of an epoch."""
    return keras.callbacks.LambdaCallback(
        on_train_batch_begin=lambda batch, logs: action() if batch == step else None
    )


def interrupt():
    raise KeyboardInterrupt


def read(folder):
    return EventAccumulator(str(folder), {"tensors": 0, "images": 0}).Reload()


def logged(folder, tag="ewa_loss/value"):
    """The steps and the values of a scalar in one TensorBoard run."""
    return [(event.step, event.value) for event in read(folder).Scalars(tag)]
