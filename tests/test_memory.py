"""A step goes through the layers one at a time, and many labels go through in chunks."""

import keras
import numpy as np
import pytest
from helpers import assert_same, blobs, classifier, dense, fit, values

import keras_ff as ff
from keras_ff.objectives import label_input
from keras_ff.training import steps

X, Y = blobs(24)


def noisy_layers():
    between = [keras.layers.BatchNormalization(), keras.layers.Dropout(0.3)]
    return [*dense(8, peer_normalization=0.1), *between, *dense(8, 8, 8)]


def test_a_first_pass_gives_the_update_of_holding_every_layer(monkeypatch):
    def trained():
        sgd = {"optimizer": keras.optimizers.SGD(0.1)}
        model = classifier(noisy_layers, compiling=sgd, collaboration="all", readout=True)
        return fit(model, X, Y, batch_size=8)["loss"], values(model.variables)

    loss, state = trained()
    monkeypatch.setattr(steps, "_FEW_BLOCKS", 4)
    held_loss, held_state = trained()
    assert_same([loss, *state], [held_loss, *held_state], 1e-4)


@pytest.mark.skipif(keras.config.backend() != "jax", reason="only JAX shows its memory plan")
@pytest.mark.parametrize("mode", ["none", "all"])
def test_the_compiled_step_needs_no_more_memory_for_more_layers(mode):
    import jax

    def planned_bytes(depth):
        model = classifier(lambda: dense(*[64] * depth), collaboration=mode)
        model.optimizer.build(model.trainable_variables)
        model.make_train_function()
        groups = (model.trainable_variables, model.non_trainable_variables)
        groups += (model.optimizer.variables, model.metrics_variables)
        step = jax.jit(model.train_step).lower(tuple(map(values, groups)), blobs(8192))
        return step.compile().memory_analysis().temp_size_in_bytes

    assert planned_bytes(12) < 1.5 * planned_bytes(4)


@pytest.mark.skipif(keras.config.backend() != "jax", reason="only JAX shows its memory plan")
def test_a_thousand_labels_need_little_more_memory_than_a_few_dozen():
    import jax

    def planned_bytes(classes):
        predict = jax.jit(classifier(lambda: dense(512, 512), classes).call).lower(X)
        return predict.compile().memory_analysis().temp_size_in_bytes

    assert planned_bytes(1000) < 2 * planned_bytes(32)


@pytest.mark.parametrize("kind", [ff.FFClassifier, ff.RecurrentFFClassifier])
def test_chunks_of_labels_change_nothing(kind, monkeypatch):
    x, y = blobs(24, classes=7)

    def outcome():
        keras.utils.set_random_seed(0)
        model = kind(dense(8, 8), 7)
        model.compile(keras.optimizers.SGD(0.1))
        logs = fit(model, x, y, batch_size=12, validation_data=(x, y))
        return [logs["loss"], logs["val_loss"], model.predict_goodness(x)]

    at_once = outcome()
    monkeypatch.setattr(label_input, "_LABELS_AT_ONCE", 3)
    assert_same(outcome(), at_once, 1e-4)


@pytest.mark.skipif(keras.config.backend() != "jax", reason="each trace is a compilation on JAX")
def test_predicting_ever_new_sizes_compiles_few_shapes():
    shapes = []

    class Spy(keras.layers.Layer):
        def call(self, x):
            shapes.append(x.shape[0])
            return x

    model = classifier(lambda: [Spy(), *dense(8)])
    whole = model.predict(X, verbose=0)
    shapes.clear()
    for size in range(1, 25):
        np.testing.assert_allclose(model.predict(X[:size], verbose=0), whole[:size], atol=1e-6)
    assert shapes == [1, 2, 4, 8, 16]
