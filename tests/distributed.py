"""Trains on two CPU devices. It is a program, because devices are set before a backend starts."""

import contextlib
import os
import sys
from pathlib import Path

os.environ["JAX_NUM_CPU_DEVICES"] = "2"

import keras
import numpy as np
from helpers import NextLabel, assert_same, blobs, classifier, dense, fit, values

import keras_ff as ff

X, Y = blobs(64)


def two_devices():
    if keras.config.backend() == "jax":
        return keras.distribution.DataParallel(devices=keras.distribution.list_devices()).scope
    import tensorflow as tf

    (cpu,) = tf.config.list_physical_devices("CPU")
    tf.config.set_logical_device_configuration(cpu, [tf.config.LogicalDeviceConfiguration()] * 2)
    return tf.distribute.MirroredStrategy(["CPU:0", "CPU:1"]).scope


def layers():
    return dense(8, 8, peer_normalization=0.1, kernel_regularizer="l2")


def outcome(scope, callbacks, **options):
    with scope():
        sgd = keras.optimizers.SGD(0.1, momentum=0.9)
        compiling = {"optimizer": sgd, "metrics": ["accuracy"]}
        model = classifier(layers, compiling=compiling, negatives=NextLabel(), **options)
        logs = fit(
            model, X, Y, batch_size=16, epochs=2, validation_data=(X, Y), callbacks=callbacks
        )
        predictions = model.predict(X[:5], verbose=0)
    return [
        logs["loss"],
        logs["val_loss"],
        logs["val_accuracy"],
        predictions,
        *values(model.weights),
    ]


def check_updates_and_callbacks(scope, folder, **options):
    found = []
    for where in (scope, contextlib.nullcontext):
        average = ff.callbacks.EWAPlot(path=folder / "loss.png")
        momentum, entropy = ff.callbacks.MomentumPlot(), ff.callbacks.EntropyPlot(X[:9], Y[:9])
        found.append(outcome(where, [average, momentum, entropy], **options))
        found[-1] += [average.history["value"], entropy.history["entropy_positive"]]
        found[-1] += list(momentum.history["velocity"].values())
    assert_same(*found, 1e-4)


def check_negatives_differ(scope):
    """Both replicas get the same sample. Each label that is met moves its embedding."""
    with scope():
        layers = [keras.Input((6,)), *dense(8, normalization="rms")]
        model = ff.FFClassifier(layers, 30, negatives="random", seed=0)
        model.compile(keras.optimizers.SGD(0.1))
        before = np.array(model.label_embedding.numpy())
        fit(model, X[[0, 0]], Y[[0, 0]])
    assert (model.label_embedding.numpy() != before).any(axis=1).sum() == 3


def check_a_replica_may_get_no_sample(scope):
    with scope():
        model = classifier(layers, compiling={"metrics": ["accuracy"]}, readout=True)
        assert np.isfinite(fit(model, X[:33], Y[:33])["loss"]).all()
    assert all(np.isfinite(weight).all() for weight in values(model.weights))


def check_a_local_model(scope):
    def outcome(where):
        with where():
            keras.utils.set_random_seed(0)
            stack = [keras.layers.Dense(width, "tanh") for width in (8, 8, 1)]
            local = ff.localize(keras.Sequential([keras.Input((6,)), *stack]), 2)
            local.compile(keras.optimizers.SGD(0.1, momentum=0.9), "mse", metrics=["mae"])
            logs = fit(local, X, Y / 3, batch_size=16)
            return [
                logs["loss"],
                logs["mae"],
                local.predict(X[:5], verbose=0),
                *local.get_weights(),
            ]

    assert_same(outcome(scope), outcome(contextlib.nullcontext), 1e-4)


if __name__ == "__main__":
    scope = two_devices()
    check_updates_and_callbacks(scope, Path(sys.argv[1]), collaboration="all")
    check_updates_and_callbacks(scope, Path(sys.argv[1]), schedule=ff.Layerwise(1))
    check_negatives_differ(scope)
    check_a_local_model(scope)
    if keras.config.backend() == "tensorflow":
        check_a_replica_may_get_no_sample(scope)
