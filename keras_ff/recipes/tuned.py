"""Our most accurate set-ups for images. `benchmarks/accuracy.py` measures them."""

from collections.abc import Sequence
from typing import Any

import keras
from keras import ops

from keras_ff.backend import Tensor
from keras_ff.layers import FFConv2D, FFDense
from keras_ff.losses import GoodnessCrossentropy
from keras_ff.models.ff_classifier import FFClassifier
from keras_ff.models.single_pass import SinglePassClassifier
from keras_ff.recipes.backprop import backprop_twin
from keras_ff.recipes.parts import adamw, image_shape, muon, shifts
from keras_ff.utils.arguments import check_number, register

_STAGES = ((32,), (96,), (192, 192), (256,))
_SMOOTHING = 0.2


def tuned_dense(
    input_shape: Sequence[int],
    num_classes: int,
    steps: int,
    widths: Sequence[int] = (1000, 500),
    dropout: float = 0.3,
    backprop: bool = False,
) -> keras.Model:
    """A single-pass dense network with dropout, for batches of 200.

    Args:
        dropout: That of the inputs. Fashion-MNIST does best with 0.1.
        backprop: Return the backprop twin, with its own learning rate.

    Examples:
        >>> ff.recipes.tuned_dense((28, 28), 10, steps=1000, backprop=True).output_shape
        (None, 10)
    """
    layers = [keras.Input(input_shape)]
    for index, width in enumerate(widths):
        layers += [keras.layers.Dropout(0.2 if index else dropout), FFDense(width)]
    model = SinglePassClassifier(layers, num_classes)
    model.compile(adamw(3e-3, steps, 0.3), metrics=["accuracy"])
    return backprop_twin(model, adamw(2e-3, steps, 0.3)) if backprop else model


def tuned_conv(
    input_shape: Sequence[int],
    num_classes: int,
    steps: int,
    stages: Sequence[Sequence[int]] = _STAGES,
    shift: float | None = None,
    flip: bool = False,
    collaboration: Any = None,
    backprop: bool = False,
) -> keras.Model:
    """A single-pass stack of 3×3 convolutions, each an FF layer, for batches of 128 to 256.

    Args:
        stages: The filters of each layer, grouped by resolution, which halves between stages.
        shift: Move each training image by up to this many pixels; by default, a sixteenth of it.
        flip: Mirror half of the training images. It helps photographs, and harms digits.
        collaboration: By default there is no γ, and then only the upper half of the layers votes.
        backprop: Return the backprop twin, with its own learning rate.

    Examples:
        >>> len(ff.recipes.tuned_conv((28, 28), 10, steps=1000, stages=[[8], [16, 16]]).ff_layers)
        3
    """
    layers = _augmented(input_shape, shift, flip)
    for stage, widths in enumerate(stages):
        layers += [keras.layers.MaxPool2D(padding="same")] if stage else []
        for position, filters in enumerate(widths):
            if stage or position:
                # Centred inputs matter far more than inputs of one length.
                layers.append(
                    keras.layers.BatchNormalization(momentum=0.9, center=False, scale=False)
                )
            normalization = None if stage or position else "auto"
            layers.append(FFConv2D(filters, 3, padding="same", normalization=normalization))
    depth, collaboration = sum(map(len, stages)), collaboration or "none"
    # Without γ, the first layers see too little to do the vote any good.
    voters = range(depth // 2, depth) if collaboration == "none" else None
    model = SinglePassClassifier(
        layers,
        num_classes,
        collaboration,
        voters=voters,
        head_normalization="batch",
        head_filters=128,
    )
    loss = GoodnessCrossentropy(0.5, label_smoothing=_SMOOTHING)
    model.compile(muon(0.02, steps), loss, metrics=["accuracy"])
    return _conv_twin(model, steps) if backprop else model


def _conv_twin(model: SinglePassClassifier, steps: int) -> keras.Model:
    """The same convolutions, optimizer and smoothing, under the best head that we found."""
    head = [
        keras.layers.GlobalAveragePooling2D(),
        keras.layers.BatchNormalization(momentum=0.9, center=False, scale=False),
        keras.layers.Rescaling(3 / 8),
        keras.layers.Dense(model.num_classes, "softmax", dtype="float32"),
    ]
    body = backprop_twin(model).layers[:-2]
    twin = keras.Sequential([keras.Input(model.sample_shape), *body, *head])
    twin.compile(muon(0.02, steps), smoothed_crossentropy, metrics=["accuracy"])
    return twin


@register
def smoothed_crossentropy(labels: Tensor, probabilities: Tensor) -> Tensor:
    """Keras smooths only labels that are one-hot already."""
    targets = ops.one_hot(ops.cast(ops.ravel(labels), "int32"), probabilities.shape[-1])
    return keras.losses.categorical_crossentropy(targets, probabilities, label_smoothing=_SMOOTHING)


def tuned_ff_conv(
    input_shape: Sequence[int],
    num_classes: int,
    steps: int,
    stages: Sequence[Sequence[int]] = _STAGES,
    shift: float | None = None,
    flip: bool = False,
    collaboration: Any = "none",
) -> FFClassifier:
    """An `FFClassifier` of 3×3 convolutions, with the label as a gain in each.

    Args:
        stages, shift, flip: As for `tuned_conv`.

    Examples:
        >>> len(ff.recipes.tuned_ff_conv((28, 28), 10, steps=1000).ff_layers)
        5
    """
    layers = _augmented(input_shape, shift, flip)
    for stage, widths in enumerate(stages):
        layers += [keras.layers.MaxPool2D(padding="same")] if stage else []
        layers += [FFConv2D(filters, 3, padding="same") for filters in widths]
    model = FFClassifier(layers, num_classes, collaboration)
    model.compile(muon(0.01, steps), metrics=["accuracy"])
    return model


def _augmented(input_shape: Sequence[int], shift: float | None, flip: bool) -> list[Any]:
    shape = image_shape(input_shape)
    shift = min(shape[:2]) / 16 if shift is None else shift
    layers = [keras.Input(input_shape), keras.layers.Reshape(shape)]
    layers += [keras.layers.RandomFlip("horizontal")] if flip else []
    layers += [shifts(shape, shift, "nearest", "nearest")] if check_number("shift", shift) else []
    return layers
