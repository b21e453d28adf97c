"""A `LocalModel` learns any target, and leaves an ordinary Keras model behind."""

import subprocess
import sys

import keras
import numpy as np
import pytest
import reference
from helpers import accuracy, assert_same, blobs, differ, fit, reload, values
from keras import layers
from scipy.special import log_softmax, softmax

import keras_ff as ff

X, Y = blobs(128)


def mlp(*end, between=lambda: []):
    keras.utils.set_random_seed(0)
    hidden = [layer for _ in range(3) for layer in (layers.Dense(16, "relu"), *between())]
    return keras.Sequential([keras.Input((6,)), *hidden, *end])


def local_of(model, loss, optimizer=None, metrics=None, **options):
    local = ff.localize(model, blocks=3, **options)
    local.compile(optimizer or keras.optimizers.Adam(0.02), loss, metrics=metrics)
    return local


TARGETS = {
    "soft labels": ("softmax", "categorical_crossentropy", 0.8 * np.eye(3)[Y] + 0.2 / 3),
    "one binary output": ("sigmoid", "binary_crossentropy", (Y == 1)[:, None]),
    "several labels": ("sigmoid", keras.losses.BinaryCrossentropy(), X[:, :3] > X[:, :3].mean(0)),
}


@pytest.mark.parametrize("target", TARGETS)
def test_the_users_own_model_learns(target):
    activation, loss, y = TARGETS[target]
    model = mlp(layers.Dense(y.shape[1], activation))
    local = local_of(model, loss, metrics=["binary_accuracy"])
    fit(local, X, y, epochs=30)
    for each in (model, local):
        assert ((each.predict(X, verbose=0) > 0.5) == (y > 0.5)).mean() > 0.9


def raw_regression(**options):
    model, y = mlp(layers.Dense(1), layers.Rescaling(1e4, 2e5)), 2e5 + 1e4 * X[:, 0]
    adam = keras.optimizers.Adam(keras.optimizers.schedules.CosineDecay(0.02, 160))
    local = local_of(model, "mse", adam, metrics=["mae"], **options)
    fit(local, X, y, epochs=40)
    return model, local, y


def test_regression_in_raw_units():
    model, local, y = raw_regression()
    own, vote = (np.abs(m.predict(X, verbose=0)[:, 0] - y).mean() for m in (model, local))
    assert max(own, vote) < 0.2 * y.std()
    assert local.evaluate(X, y, verbose=0)[1] == pytest.approx(vote, rel=1e-3)


def test_under_gamma_the_lower_heads_add_up_to_a_prediction():
    model, local, y = raw_regression(collaboration="previous")
    lower = local.predict_goodness(X)[:, :2].sum(axis=1)
    assert np.abs(lower[:, 0] - y).mean() < 0.2 * y.std()
    assert_same([local.predict(X, verbose=0)], [(lower + model.predict(X, verbose=0)) / 2], 1e-5)


@pytest.mark.parametrize(
    ("mode", "distillation"), [("none", 0), ("none", 0.5), ("previous", 0), ("all", 0)]
)
def test_the_update_matches_numpy(mode, distillation):
    model, weight = mlp(layers.Dense(3, "softmax")), np.linspace(0, 2, 8)
    name, sgd = "sparse_categorical_crossentropy", keras.optimizers.SGD(1.0)
    local = local_of(model, name, sgd, collaboration=mode, distillation=distillation)
    weights = [[w.astype("float64") for w in values(own)] for own in local.block_variables]

    def logits():
        hidden, found = X[:8], []
        for kernel, bias, head, head_bias in weights:
            hidden = np.maximum(hidden @ kernel + bias, 0)
            found.append(hidden @ head + head_bias)
        return np.array(found)

    # The model's own head gets no γ.
    gamma = reference.gamma(logits(), mode) * np.array([1, 1, 0])[:, None, None]
    vote = softmax(logits().mean(axis=0), axis=1)

    def loss(block):
        logs = log_softmax((logits() + gamma)[block], axis=1)
        targets = np.eye(3)[Y[:8]] + vote * distillation * (block == 2)
        return -(weight * (targets * logs).sum(axis=1)).mean()

    expected = [w - reference.slope(loss, i, w) for i, own in enumerate(weights) for w in own]
    local.train_on_batch(X[:8], Y[:8], sample_weight=weight)
    assert_same([w for own in local.block_variables for w in values(own)], expected, 1e-4)


@pytest.mark.filterwarnings("ignore:.*will therefore destroy the mask")
def test_padded_tokens_do_not_count():
    tokens = np.random.default_rng(0).integers(1, 9, (16, 5)) * (np.arange(5) < 3)

    def outcome(label_of_padding):
        keras.utils.set_random_seed(0)
        stack = [layers.Embedding(9, 4, mask_zero=True), *(layers.Dense(4) for _ in range(2))]
        model = keras.Sequential([keras.Input((5,)), *stack, layers.Dense(3, "softmax")])
        local = local_of(model, "sparse_categorical_crossentropy", metrics=["accuracy"])
        logs = fit(local, tokens, np.where(tokens, tokens % 3, label_of_padding))
        return [logs["loss"], logs["accuracy"], *local.get_weights()]

    assert_same(outcome(0), outcome(2), 1e-6)


def test_layerwise_with_the_plots_resumes_exactly_and_the_model_stands_alone(tmp_path):
    model = mlp(
        layers.Dense(3),
        between=lambda: [layers.BatchNormalization(momentum=0.8), layers.Dropout(0.1)],
    )
    loss = keras.losses.SparseCategoricalCrossentropy(from_logits=True)
    local = local_of(model, loss, metrics=["accuracy"], schedule=ff.Layerwise(4))
    plots = [ff.callbacks.EWAPlot(), ff.callbacks.MomentumPlot(), ff.callbacks.EntropyPlot(X, Y)]
    local.fit(X, Y, epochs=6, verbose=0, callbacks=plots)
    assert plots[2].history["accuracy"][-1][-1] == pytest.approx(accuracy(local, X, Y))
    loaded, first = reload(local, tmp_path), model.layers[1].get_weights()
    for each in (local, loaded):
        each.fit(X, Y, epochs=6, verbose=0)
    assert_same(loaded.get_weights(), local.get_weights())
    assert_same(model.layers[1].get_weights(), first)
    assert accuracy(model, X, Y) > 0.95

    model.save(tmp_path / "own.keras")
    np.save(tmp_path / "x.npy", X)
    program = """
import sys, keras, numpy as np
sys.modules["keras_ff"] = None
model = keras.models.load_model("own.keras")
np.save("y.npy", model.predict(np.load("x.npy"), verbose=0))
if keras.config.backend() == "tensorflow":
    model.export("exported", verbose=False)
"""
    subprocess.run([sys.executable, "-c", program], cwd=tmp_path, check=True)
    assert_same([np.load(tmp_path / "y.npy")], [model.predict(X, verbose=0)], 1e-5)


def test_lora_trains_its_own_weights_alone():
    model = mlp(layers.Dense(3, "softmax"))
    for layer in model.layers[:-1]:
        layer.enable_lora(2)
    local = local_of(model, "sparse_categorical_crossentropy")
    frozen, adapters = model.non_trainable_weights, [a.lora_kernel_b for a in model.layers[:-1]]
    before = values(frozen), values(adapters)
    fit(local, X, Y)
    assert_same(values(frozen), before[0])
    assert all(differ([a], [b]) for a, b in zip(values(adapters), before[1], strict=True))
    assert not set(map(id, frozen)) & set(map(id, local.optimized_variables))


def test_distillation_is_refused_where_it_would_do_nothing():
    with pytest.raises(ValueError, match="`distillation` needs"):
        local_of(mlp(layers.Dense(1)), "mse", distillation=1)
