"""Exported models give `predict`'s answers in their own runtimes."""

import keras
import numpy as np
import pytest
from helpers import dense, fit

import keras_ff as ff

pytestmark = [
    pytest.mark.skipif(keras.config.backend() != "tensorflow", reason="exports from TensorFlow"),
    # The converters warn of their own dependencies.
    pytest.mark.filterwarnings("ignore"),
]

DIGITS = ff.datasets.load("digits")
X, Y = DIGITS.x_train[:64].astype("float32"), DIGITS.y_train[:64]


def convolutions():
    between = [keras.layers.MaxPool2D(), keras.layers.BatchNormalization()]
    return [ff.layers.FFConv2D(4, 2), *between, ff.layers.FFConv2D(12, 2)]


MODELS = {
    "label_input": lambda: ff.FFClassifier(dense(16, 16), 10),
    "many_labels": lambda: ff.FFClassifier(dense(16, 16), 40),
    "label_gain": lambda: ff.FFClassifier(convolutions(), 10),
    "single_pass": lambda: ff.SinglePassClassifier(convolutions(), 10),
    "recurrent": lambda: ff.RecurrentFFClassifier(dense(8, 8), 10, steps=2, scored_steps=[2]),
    "encoder": lambda: ff.FFEncoder(dense(16, 16)),
}


@pytest.fixture(scope="module", params=MODELS)
def model(request):
    keras.utils.set_random_seed(0)
    model = MODELS[request.param]()
    model.compile(jit_compile=False)
    fit(model, X, Y)
    return model


def saved_model(path):
    import tensorflow as tf

    loaded = tf.saved_model.load(path)
    return lambda x: loaded.serve(x)


def litert(path):
    from ai_edge_litert.interpreter import Interpreter

    # It has the built-in operations only.
    runner = Interpreter(path).get_signature_runner()
    (name,) = runner.get_input_details()
    return lambda x: next(iter(runner(**{name: x}).values()))


def onnx(path):
    import onnxruntime

    session = onnxruntime.InferenceSession(path)
    return lambda x: session.run(None, {session.get_inputs()[0].name: x})[0]


@pytest.mark.parametrize(
    ("kind", "name", "load"),
    [
        ("tf_saved_model", "m", saved_model),
        ("litert", "m.tflite", litert),
        ("onnx", "m.onnx", onnx),
    ],
)
def test_the_runtime_matches_predict(model, kind, name, load, tmp_path):
    path = str(tmp_path / name)
    model.export(path, kind, verbose=False)
    run = load(path)
    for x in (X[:1], X[:7]):
        np.testing.assert_allclose(run(x), model.predict(x, verbose=0), atol=1e-4)


def test_a_mixed_precision_model_takes_float32_inputs(tmp_path):
    layers = dense(8, dtype="mixed_float16")
    model = ff.SinglePassClassifier(layers, 10, dtype="mixed_float16")
    model.compile()
    fit(model, 1e6 * X, Y)
    model.export(tmp_path / "m", verbose=False)
    served = saved_model(str(tmp_path / "m"))(1e6 * X)
    np.testing.assert_allclose(served, model.predict(1e6 * X, verbose=0), atol=1e-3)
