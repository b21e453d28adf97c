"""The papers' methods work when they are simply named."""

import keras
import numpy as np
import pytest
from helpers import accuracy, assert_same, blobs, classifier, dense, fit, reload
from sklearn.datasets import make_circles

import keras_ff as ff

DATA = ff.datasets.load("digits")


def readme_model(collaboration="none", **compiling):
    model = ff.FFClassifier(dense(500, 500, 500), 10, collaboration)
    model.compile(**compiling)
    model.fit(DATA.x_train, DATA.y_train, epochs=5, verbose=0)
    return model


@pytest.mark.parametrize("collaboration", ["none", "previous", "all"])
@pytest.mark.parametrize("loss", ["threshold", "entropy"])
def test_each_loss_and_gamma_learns_digits(loss, collaboration):
    model = readme_model(collaboration, loss=loss)
    assert accuracy(model, DATA.x_test, DATA.y_test) >= 0.93
    if collaboration == "none":
        alone = model.predict_goodness(DATA.x_test).argmax(axis=2) == DATA.y_test[:, None]
        assert alone.mean(axis=0).min() > 0.5


def test_the_threshold_loss_tells_two_rings_apart():
    x, y = make_circles(1000, noise=0.08, factor=0.5, random_state=0)
    model = classifier(lambda: dense(64, 64, 64), 2, 2, compiling={"loss": "threshold"})
    fit(model, x[:600], y[:600], epochs=10)
    assert accuracy(model, x[600:], y[600:]) >= 0.95


def test_momentum_takes_a_rate_that_suits_the_model():
    found = [
        accuracy(readme_model(optimizer=optimizer), DATA.x_test, DATA.y_test)
        for optimizer in ("auto", ff.optimizers.EWAMomentum())
    ]
    assert found[1] > found[0] - 0.03


def test_a_rate_that_was_chosen_stays():
    chosen, changed = ff.optimizers.EWAMomentum(0.1), ff.optimizers.EWAMomentum()
    changed.learning_rate = 0.25
    for optimizer, rate in ((chosen, 0.1), (changed, 0.25)):
        classifier(lambda: dense(500), compiling={"optimizer": optimizer}).make_train_function()
        assert optimizer.learning_rate.numpy() == pytest.approx(rate)


@pytest.mark.parametrize("loss", ["threshold", "entropy"])
def test_a_trained_model_keeps_the_settings_of_its_loss(loss, tmp_path):
    x, y = blobs()
    model, other = classifier(compiling={"loss": loss}), classifier()
    fit(model, x, y)
    expected = model.predict(x, verbose=0)
    model.save_weights(tmp_path / "m.weights.h5")
    other.make_train_function()
    other.load_weights(tmp_path / "m.weights.h5")
    loaded = reload(model, tmp_path)
    model.compile()
    assert_same([each.predict(x, verbose=0) for each in (model, other, loaded)], [expected] * 3)


def test_calibration_makes_confidence_match_accuracy(tmp_path):
    rng = np.random.default_rng(0)
    y = rng.integers(3, size=9000)
    x = rng.normal(size=(9000, 6)) + np.eye(6)[y]
    model = classifier()
    fit(model, x[:1000], y[:1000], epochs=2)
    model.vote_scale.assign(20 * model.vote_scale.numpy())
    before = model.predict(x[5000:], verbose=0)
    assert model.calibrate(x[1000:5000], y[1000:5000]) > 1
    after = reload(model, tmp_path).predict(x[5000:], verbose=0)
    right = (after.argmax(axis=1) == y[5000:]).mean()
    assert (after.argmax(axis=1) == before.argmax(axis=1)).all()
    assert abs(after.max(axis=1).mean() - right) < 0.03 < before.max(axis=1).mean() - right


@pytest.mark.parametrize("kind", [ff.FFClassifier, ff.SinglePassClassifier])
def test_features_come_through_the_standardizer_and_favour_no_label(kind):
    x, y = blobs()
    model = kind(dense(5), 3)
    model.compile()
    fit(model, 100 * x, y)
    scaler, layer = model.standardizer, model.ff_layers[0]
    scaled = keras.ops.convert_to_numpy(scaler(keras.ops.convert_to_tensor(100 * x)))
    drive = scaled @ layer.kernel.numpy() + layer.bias.numpy()
    if kind is ff.FFClassifier:
        drive *= np.sqrt(1 + 5 / 6)
        drive += model.label_scale * model.label_embedding.numpy().mean(axis=0)
    active = np.maximum(drive, 0)
    expected = active / np.sqrt((active**2).mean(axis=1, keepdims=True) + 1e-12)
    assert_same([model.predict_features(100 * x)], [expected], 1e-3)
