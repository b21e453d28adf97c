"""The ordinary Keras networks that the benchmarks of local learning train."""

import keras
from keras import layers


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


def wide_mlp(length=128, classes=10):
    """Twelve residual blocks of 768 → 4,608 → 768, which hold 85 million weights."""
    hidden = inputs = keras.Input((length, 768))
    for _ in range(12):
        hidden = residual_mlp(hidden, 4608)
    return keras.Model(inputs, layers.Dense(classes)(layers.GlobalAveragePooling1D()(hidden)))
