"""However the steps are compiled and fed, they train the same model."""

import keras
import numpy as np
import pytest
from helpers import NextLabel, assert_same, blobs, classifier, dense, fit, to_numpy

import keras_ff as ff
from keras_ff import backend

X, Y = blobs(100)
METRICS = {"metrics": ["accuracy"]}

pytestmark = pytest.mark.xla


@pytest.mark.skipif(keras.config.backend() != "tensorflow", reason="tf.data")
@pytest.mark.parametrize("jit_compile", ["auto", False])
def test_a_tf_data_set_trains_as_arrays_do(jit_compile):
    import tensorflow as tf

    compiling = {"jit_compile": jit_compile, **METRICS}
    arrays, stream = classifier(compiling=compiling), classifier(compiling=compiling)
    batches = tf.data.Dataset.from_tensor_slices((X, Y)).batch(32)
    fit(arrays, X, Y)
    fit(stream, batches, validation_data=batches, callbacks=[ff.callbacks.EntropyPlot(batches)])
    assert_same([stream.predict_goodness(batches)], [arrays.predict_goodness(X)], 1e-3)


def test_several_steps_a_call_train_as_single_steps_do():
    single, several = classifier(), classifier(compiling={"steps_per_execution": 3, **METRICS})
    fit(single, X, Y, epochs=2)
    fit(several, X, Y, epochs=2)
    assert_same(several.get_weights(), single.get_weights(), 1e-4)


@pytest.mark.skipif(keras.config.backend() != "tensorflow", reason="only it runs steps in bursts")
def test_watching_a_long_epoch_changes_nothing():
    x, y = blobs(105)
    data = {"x": x, "y": y, "batch_size": 2}

    def outcome(*callbacks):
        model = classifier(lambda: dense(8))
        losses = [model.evaluate(**data, verbose=0)]
        for watchers in callbacks:
            logs = fit(model, **data, validation_data=(x, y), callbacks=watchers)
            losses += [*logs["loss"], *logs["val_loss"], model.evaluate(**data, verbose=0)]
        assert model.steps_done.numpy() == 106
        return [losses, *model.get_weights()]

    watched = [keras.callbacks.Callback()]
    assert_same(outcome(None, watched), outcome(watched, watched), 1e-4)


@pytest.mark.skipif(keras.config.backend() != "tensorflow", reason="only it has XLA as a choice")
@pytest.mark.parametrize("options", [{"collaboration": "all"}, {"schedule": ff.Layerwise(1)}])
def test_xla_changes_no_update(options):
    def layers():
        return [*dense(8), keras.layers.BatchNormalization(), keras.layers.Dropout(0.3), *dense(8)]

    found = []
    for jit_compile in ("auto", False):
        compiling = {"optimizer": "sgd", "jit_compile": jit_compile}
        model = classifier(layers, compiling=compiling, negatives=NextLabel(), **options)
        assert model.jit_compile == bool(jit_compile)
        fit(model, np.exp(X[:96] / 2), Y[:96], epochs=2)
        found.append(model.get_weights())
    assert_same(*found, 1e-4)


def test_dropout_drops_its_share_independently():
    layer, ones = keras.layers.Dropout(0.3, seed=0), keras.ops.ones((400, 500))
    first, second = (to_numpy(backend.noise.call(layer, ones, True)) for _ in range(2))
    assert np.unique(first) == pytest.approx([0, 1 / 0.7])
    assert (first == 0).mean() == pytest.approx(0.3, abs=0.005)
    for other in (second, np.roll(first, 1, axis=0), np.roll(first, 1, axis=1)):
        assert abs(np.corrcoef(first.ravel(), other.ravel())[0, 1]) < 0.01


@pytest.mark.parametrize("kind", backend.noise.FORMULAS)
@pytest.mark.parametrize("dtype", ["float32", "mixed_bfloat16"])
def test_noise_is_distributed_as_that_of_keras(kind, dtype):
    layer, x = kind(0.3, seed=0, dtype=dtype), keras.ops.full((400, 500), 2.0)
    ours, theirs = backend.noise.call(layer, x, True), layer(x, training=True)
    assert ours.dtype == theirs.dtype
    shares = [0.01, 0.1, 0.25, 0.5, 0.9, 0.99]
    reference = kind(0.3, seed=1)(x, training=True)
    found, expected = (
        np.quantile(to_numpy(keras.ops.cast(t, "float32")), shares) for t in (ours, reference)
    )
    assert found == pytest.approx(expected, abs=0.06)
    assert np.all(to_numpy(backend.noise.call(kind(0.0), x, True)) == 2)
