"""The models of Hinton's "The Forward-Forward Algorithm", tuned for MNIST in batches of 200.

They differ from his in the symmetric loss and in AdamW with a cosine decay over `steps` batches,
with which far fewer epochs are enough.
"""

from collections.abc import Sequence
from typing import Any

import keras

from keras_ff import losses
from keras_ff.layers import FFDense
from keras_ff.models.encoder import FFEncoder
from keras_ff.models.ff_classifier import FFClassifier
from keras_ff.models.recurrent import RecurrentFFClassifier
from keras_ff.negatives import HardNegatives
from keras_ff.recipes.parts import adamw, image_shape, shifts
from keras_ff.utils.arguments import check_number

_MNIST_MEAN, _MNIST_DEVIATION = 33, 78


def _layers(
    input_shape: Sequence[int],
    widths: Sequence[int],
    dropout: float = 0,
    jitter: float = 0,
    **options: Any,
) -> list[Any]:
    layers = [keras.Input(input_shape)]
    if jitter:
        shape = image_shape(input_shape)
        layers += [keras.layers.Reshape(shape), shifts(shape, jitter, "constant", "bilinear")]
    layers.append(keras.layers.Rescaling(1 / _MNIST_DEVIATION, -_MNIST_MEAN / _MNIST_DEVIATION))
    if dropout:
        layers.append(keras.layers.Dropout(dropout))
    return layers + [FFDense(width, normalization="rms", **options) for width in widths]


def hinton_supervised(
    input_shape: Sequence[int],
    num_classes: int,
    steps: int,
    jitter: float = 0,
    widths: Sequence[int] = (1500, 1000),
) -> FFClassifier:
    """The label in the input, with hard negatives and dropout on the pixels.

    Args:
        jitter: Shift each training image by up to this many pixels. Hinton uses 2.

    Examples:
        >>> ff.recipes.hinton_supervised((28, 28), 10, steps=50 * 300, jitter=2).built
        True
    """
    layers = _layers(input_shape, widths, 0.1 if jitter else 0.2, check_number("jitter", jitter))
    model = FFClassifier(layers, num_classes, collaboration="none", label_scale=5.0)
    model.compile(adamw(1e-2, steps), losses.Symmetric(4.0), metrics=["accuracy"])
    return model


def hinton_readout(
    input_shape: Sequence[int],
    num_classes: int,
    steps: int,
    loss: Any = "auto",
    widths: Sequence[int] = (1000, 1000, 1000),
) -> FFClassifier:
    """Peer normalisation, the softmax read-out, and negatives drawn from it. Layers 2 and up vote.

    Args:
        loss: `"threshold"` gives Hinton's own loss, with θ equal to the width.
    """
    model = FFClassifier(
        _layers(input_shape, widths, goodness="sum_of_squares", peer_normalization=0.03),
        num_classes,
        collaboration="none",
        negatives=HardNegatives("readout"),
        voters=range(1, len(widths)) or None,
        label_scale=10.0,
        readout=True,
    )
    model.compile(adamw(3e-3, steps), loss, metrics=["accuracy"])
    return model


def hinton_unsupervised(
    input_shape: Sequence[int], steps: int, widths: Sequence[int] = (2000, 2000, 2000)
) -> FFEncoder:
    """An encoder that learns from hybrids of two images. Fit a linear probe to its `predict`."""
    model = FFEncoder(_layers(input_shape, widths), negatives="hybrid", minimize_goodness=False)
    model.compile(adamw(1e-3, steps), losses.Symmetric(10.0))
    return model


def hinton_recurrent(
    input_shape: Sequence[int], num_classes: int, steps: int, widths: Sequence[int] = (500, 500)
) -> RecurrentFFClassifier:
    """Top-down input, with hard negatives and dropout on the pixels."""
    model = RecurrentFFClassifier(_layers(input_shape, widths, 0.2), num_classes, label_scale=30.0)
    model.compile(adamw(3e-3, steps), losses.Symmetric(4.0), metrics=["accuracy"])
    return model
