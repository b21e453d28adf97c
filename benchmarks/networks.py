"""The networks that several benchmarks train."""

import keras
from keras import layers

import keras_ff as ff


def four_convolutions(shape):
    """The layers of an FF classifier, with pooling between them."""
    stack = [keras.Input(shape)]
    for filters in (32, 64, 128, 128):
        stack += [ff.layers.FFConv2D(filters, 3, padding="same"), layers.MaxPool2D()]
    return stack[:-1]


def resnet20(classes=10):
    """Three stages of three residual units, for 32×32 images with pixels from 0 to 255."""

    def convolution(hidden, width, strides=1, size=3):
        hidden = layers.Conv2D(width, size, strides, "same", use_bias=False)(hidden)
        return layers.BatchNormalization(momentum=0.9)(hidden)

    inputs = keras.Input((32, 32, 3))
    hidden = layers.ReLU()(convolution(layers.Rescaling(1 / 64, -2)(inputs), 16))
    for width in (16, 16, 16, 32, 32, 32, 64, 64, 64):
        strides = 1 if width == hidden.shape[-1] else 2
        shortcut = hidden if strides == 1 else convolution(hidden, width, 2, 1)
        branch = convolution(layers.ReLU()(convolution(hidden, width, strides)), width)
        hidden = layers.ReLU()(layers.Add()([shortcut, branch]))
    hidden = layers.GlobalAveragePooling2D()(hidden)
    return keras.Model(inputs, layers.Dense(classes, dtype="float32")(hidden))


class Positions(layers.Layer):
    def build(self, shape):
        self.table = self.add_weight(shape[1:], "random_normal")

    def call(self, inputs):
        return inputs + self.table


def residual_mlp(hidden, width):
    branch = layers.Dense(width, "gelu")(layers.LayerNormalization()(hidden))
    return layers.Add()([hidden, layers.Dense(hidden.shape[-1])(branch)])


def character_transformer(characters, length, width=128, depth=4):
    inputs = keras.Input((length,), dtype="int32")
    hidden = Positions()(layers.Embedding(characters, width)(inputs))
    for index in range(depth):
        normalized = layers.LayerNormalization()(hidden)
        attention = layers.MultiHeadAttention(4, width // 4)
        hidden = layers.Add()([hidden, attention(normalized, normalized, use_causal_mask=True)])
        hidden = layers.Identity(name=f"layer_{index + 1}")(residual_mlp(hidden, 4 * width))
    return keras.Model(inputs, layers.Dense(characters)(layers.LayerNormalization()(hidden)))


class Rematerialized(layers.Layer):
    """Keeps only its input, and runs its layers again for the gradient."""

    def __init__(self, inner):
        super().__init__()
        self.inner = inner

    def call(self, x):
        def run(hidden):
            for layer in self.inner:
                hidden = layer(hidden)
            return hidden

        return keras.remat(run)(x)


def wide_mlp(length=128, classes=10, rematerialized=False):
    """Twelve residual blocks of 768 → 4,608 → 768, which hold 85 million weights."""
    hidden = inputs = keras.Input((length, 768))
    for _ in range(12):
        start = keras.Input(hidden.shape[1:])
        block = keras.Model(start, residual_mlp(start, 4608))
        hidden = (Rematerialized([block]) if rematerialized else block)(hidden)
    return keras.Model(inputs, layers.Dense(classes)(layers.GlobalAveragePooling1D()(hidden)))
