import json
import os
import subprocess
import sys
from pathlib import Path

import keras
import numpy as np
import pytest
from helpers import assert_same, blobs, classifier, dense, fit, reload
from keras import ops

import keras_ff as ff

X, Y = blobs(32)


@keras.saving.register_keras_serializable("tests")
def fourth_power(activities):
    return ops.mean(activities**4, axis=-1)


@keras.saving.register_keras_serializable("tests")
def hinge(y_true, goodness):
    return ops.relu(1 + ops.sum((1 - 2 * y_true) * goodness, axis=-1))


def test_a_model_with_parts_of_the_users_own_comes_back_whole(tmp_path):
    def layers():
        inner = keras.Sequential([keras.layers.Dense(8), keras.layers.Dropout(0.2)])
        return [
            *dense(8, goodness=fourth_power, kernel_regularizer="l2", loss="entropy"),
            ff.layers.FFBlock(inner, "relu", normalization="unit"),
        ]

    compiling = {"optimizer": "rmsprop", "loss": hinge, "metrics": ["accuracy"]}
    model = classifier(layers, compiling=compiling, voters=[1], minimize_goodness=True)
    fit(model, X, Y)
    loaded = reload(model, tmp_path)
    assert_same([loaded.predict(X, verbose=0)], [model.predict(X, verbose=0)])
    assert fit(loaded, X, Y) == fit(model, X, Y)


def test_an_uncompiled_model_saves(tmp_path):
    model = ff.FFClassifier(dense(8), 3)
    expected = model.predict(X, verbose=0)
    assert_same([reload(model, tmp_path).predict(X, verbose=0)], [expected])


@pytest.mark.parametrize(
    "part",
    [
        ff.losses.Threshold(3.0),
        ff.losses.Threshold(),
        ff.losses.Symmetric(2.0),
        ff.losses.Entropy(),
        ff.Layerwise(3),
        ff.Collaboration("all", rescale=True),
        ff.negatives.HardNegatives("readout"),
        ff.layers.FFDense(3, "tanh", False, kernel_constraint="non_neg", loss="entropy"),
    ],
    ids=lambda part: type(part).__name__,
)
def test_configs_survive_json(part):
    text = json.dumps(keras.saving.serialize_keras_object(part))
    copy = keras.saving.deserialize_keras_object(json.loads(text))
    assert type(copy) is type(part)
    assert copy.get_config() == part.get_config()


def test_weights_files_keep_the_seed(tmp_path):
    model, other = (classifier(seed=1, negatives="random"), classifier(seed=2, negatives="random"))
    for each in (model, other):
        fit(each, X, Y)
    model.save_weights(tmp_path / "model.weights.h5")
    other.load_weights(tmp_path / "model.weights.h5")
    assert np.array_equal(fit(other, X, Y)["loss"], fit(model, X, Y)["loss"])


@pytest.mark.skipif(keras.config.backend() == "tensorflow", reason="it is the other backend")
def test_a_model_goes_to_tensorflow_and_comes_back(tmp_path):
    x, y = blobs()
    model = classifier(lambda: dense(8, 8, goodness=fourth_power), compiling={"loss": hinge})
    fit(model, x, y)
    model.save(tmp_path / "there.keras")
    program = """
import keras, numpy as np, sys, test_saving as t
model, (x, y) = keras.models.load_model(sys.argv[1] + "/there.keras", safe_mode=True), t.blobs()
before = model.predict(x)
t.fit(model, x, y)
np.save(sys.argv[1] + "/predictions.npy", [before, model.predict(x)])
model.save(sys.argv[1] + "/back.keras")
"""
    environment = {**os.environ, "KERAS_BACKEND": "tensorflow"}
    command = [sys.executable, "-c", program, tmp_path]
    subprocess.run(command, cwd=Path(__file__).parent, env=environment, check=True)
    back = keras.models.load_model(tmp_path / "back.keras")
    found = [model.predict(x, verbose=0), back.predict(x, verbose=0)]
    assert_same(found, np.load(tmp_path / "predictions.npy"), 1e-4)


@keras.saving.register_keras_serializable("tests")
class Margin(ff.losses.Symmetric):
    def __init__(self, margin=1.0):
        super().__init__(alpha=2 * margin)


@keras.saving.register_keras_serializable("tests")
class Favourites(ff.negatives.Negatives):
    def __init__(self, odds=None):
        self.odds = odds


@keras.saving.register_keras_serializable("tests")
class Leaky(ff.layers.FFDense):
    def __init__(self, units, leak=0.1, **kwargs):
        super().__init__(units, **kwargs)
        self.leak = leak


def test_parts_without_a_get_config_come_back_with_their_arguments(tmp_path):
    negatives = Favourites(np.array([1.0, 2.0, 3.0]))
    model = classifier(lambda: [Leaky(4, 0.3)], compiling={"loss": Margin(3)}, negatives=negatives)
    loaded = reload(model, tmp_path)
    assert (loaded.loss.alpha, loaded.ff_layers[0].leak) == (6, 0.3)
    assert loaded.negatives.odds.tolist() == [1, 2, 3]
