"""TensorFlow's fused operations train as Keras's own formulas do."""

import platform
import threading
import time

import keras
import numpy as np
import psutil
import pytest
from helpers import assert_same, fit, values
from keras import layers

import keras_ff as ff
from keras_ff import backend

on_tensorflow = pytest.mark.skipif(backend.NAME != "tensorflow", reason="only it fuses them")
RNG = np.random.default_rng(0)
# The last batch has one sample, which leaves a single value for each channel after pooling.
X, Y = RNG.normal(5, 2, size=(9, 4, 4, 2)).astype("float32"), RNG.normal(size=(9, 1))


def network(**options):
    keras.utils.set_random_seed(0)
    stack = [layers.Conv2D(3, 2, use_bias=False), layers.BatchNormalization(**options)]
    stack += [layers.Activation("tanh"), layers.MaxPool2D(3), layers.BatchNormalization()]
    return keras.Sequential([keras.Input(X.shape[1:]), *stack, layers.Flatten(), layers.Dense(1)])


def operations(model):
    """The types of the operations in a train step."""
    import tensorflow as tf

    graph = tf.function(model.train_step, autograph=False).get_concrete_function((X, Y)).graph
    return {operation.type for operation in graph.get_operations()}


@on_tensorflow
@pytest.mark.parametrize(
    ("options", "settings"),
    [
        ({"momentum": 0.5}, {"beta_1": 0.7, "beta_2": 0.8, "epsilon": 0.01}),
        ({"center": False, "scale": False}, {"gradient_accumulation_steps": 2, "clipnorm": 0.1}),
        ({"axis": 1}, {"amsgrad": True, "beta_2": 0.5}),
        ({"trainable": False}, {"use_ema": True}),
    ],
)
def test_one_block_ends_with_the_weights_of_stock_fit(options, settings):
    stock, own = network(**options), network(**options)
    for model in (stock, ff.localize(own, 1)):
        rate = keras.optimizers.schedules.CosineDecay(0.05, 10)
        optimizer = keras.optimizers.AdamW(rate, weight_decay=0.5, **{"epsilon": 1e-3, **settings})
        optimizer.exclude_from_weight_decay(var_names=["bias"])
        model.compile(optimizer, "mse")
        fit(model, X, Y, batch_size=4, epochs=2)
    assert_same(values(own.weights), values(stock.weights), 1e-4)


@on_tensorflow
@pytest.mark.parametrize("policy", ["mixed_float16", "mixed_bfloat16"])
def test_it_follows_stock_fit_under_mixed_precision(policy):
    with backend.dtype_policy(policy):
        stock, own = network(), network()
    start = values(own.weights)
    for model in (stock, ff.localize(own, 1)):
        adam = keras.optimizers.Adam(0.1, epsilon=0.01)
        model.compile(keras.optimizers.LossScaleOptimizer(adam, initial_scale=8), "mse")
        fit(model, X, Y)
    assert_same(values(own.weights), values(stock.weights), 0.02)
    assert abs(values(own.weights)[-1] - start[-1]).max() > 0.05


@on_tensorflow
def test_only_the_local_step_is_fused():
    own, fused = network(), {"FusedBatchNormV3", "ResourceApplyAdam"}
    local = ff.localize(own, 1)
    local.compile("adam", "mse")
    fit(local, X, Y)
    assert fused <= operations(local)
    own.compile(local.optimizer, "mse")
    assert not fused & operations(own)


@on_tensorflow
def test_statistics_over_many_values_keep_their_digits():
    x = RNG.normal(100, 0.5, size=(32, 112, 112, 16)).astype("float32")
    normalizer = layers.BatchNormalization(momentum=0)
    stack = [normalizer, layers.GlobalAveragePooling2D(), layers.Dense(1)]
    local = ff.localize(keras.Sequential([keras.Input(x.shape[1:]), *stack]), 1)
    local.compile("sgd", "mse")
    fit(local, x, np.zeros(32))
    exact = [f(x, axis=(0, 1, 2), dtype="float64") for f in (np.mean, np.var)]
    assert_same(values([normalizer.moving_mean, normalizer.moving_variance]), exact, 1e-3)


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="others have no such call")
def test_freed_pieces_go_back_to_the_system_and_the_thread_ends():
    threads, process = set(threading.enumerate()), psutil.Process()
    pieces = [b"x" * size for size in [50_000] * 4000]
    del pieces[::2]
    before = process.memory_info().rss
    with backend.trimming():
        (thread,) = set(threading.enumerate()) - threads
        deadline = time.monotonic() + 20
        while process.memory_info().rss > before - 50e6 and time.monotonic() < deadline:
            time.sleep(0.05)
    assert process.memory_info().rss <= before - 50e6
    thread.join(20)
    assert not thread.is_alive()
