"""However the steps are compiled and fed, they train the same model."""

import contextlib

import keras
import numpy as np
import pytest
from helpers import NextLabel, assert_same, blobs, classifier, dense, fit, to_numpy, values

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


def localized(*hidden, shape=(6,), loss="sparse_categorical_crossentropy", **compiling):
    keras.utils.set_random_seed(0)
    layers = [keras.layers.Dense(8), *hidden, keras.layers.Dense(3, "softmax")]
    model = ff.localize(keras.Sequential([keras.Input(shape), *layers]), 2, micro_batch_size=16)
    model.compile("sgd", loss, **compiling)
    return model


def test_xla_changes_no_local_update_and_leaves_out_labels_that_name_no_class():
    found = []
    for jit_compile, label, weight in (("auto", 7, 1), (False, 0, 0)):
        model = localized(jit_compile=jit_compile)
        assert model.jit_compile == (bool(jit_compile) and keras.config.backend() != "torch")
        # Leaving one sample of 32 out makes the others count for that much more.
        weights = np.where(np.arange(32) == 0, weight, 1 if weight else 32 / 31).astype("float32")
        batches = [(X[:32], Y[:32], np.ones(32, "float32"))] * 40
        batches += [(X[:32], np.where(np.arange(32) == 0, label, Y[:32]), weights)]
        with pytest.warns(match="left out 1 samples") if weight else contextlib.nullcontext():
            fit(model, (batch for batch in batches), steps_per_epoch=41)
        found.append(values(model.trainable_weights))
    assert_same(*found, 1e-4)


@pytest.mark.skipif(keras.config.backend() != "tensorflow", reason="only it has XLA as a choice")
def test_xla_stays_off_where_it_would_fail_or_be_slow():
    import tensorflow as tf

    def by_numpy(y, predictions):
        return tf.ensure_shape(tf.numpy_function(np.max, [predictions], "float32"), ())

    logs = fit(classifier(compiling={"metrics": [by_numpy]}), X, Y)
    assert 1 / 3 < logs["by_numpy"][0] <= 1
    others = [
        localized(metrics=[keras.metrics.MeanMetricWrapper(by_numpy)]),
        localized(loss=by_numpy),
        localized(keras.layers.Dropout(0.1)),
        localized(shape=(None, 6)),
    ]
    assert not any(model.jit_compile for model in others)
    assert localized(metrics=[keras.metrics.SparseCategoricalAccuracy(), "mae"]).jit_compile
