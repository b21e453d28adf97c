"""Small versions of the recipes learn digits, and survive saving."""

import keras
import numpy as np
import pytest
from helpers import accuracy, assert_same, classifier, dense, differ, fit, reload, values
from sklearn.linear_model import RidgeClassifier

import keras_ff as ff
from keras_ff import recipes

DATA = ff.datasets.load("digits")
X, Y, X_TEST = DATA.x_train[:640] * 15, DATA.y_train[:640], DATA.x_test * 15
SMALL, STEPS = {"input_shape": (8, 8), "widths": (128, 64)}, 200


@pytest.mark.parametrize(
    "make",
    [
        lambda: recipes.collaboration_paper(num_classes=10, loss="entropy", **SMALL),
        lambda: recipes.collaboration_paper_pairs(num_classes=10, **SMALL),
        lambda: recipes.backprop_twin(recipes.collaboration_paper(num_classes=10, **SMALL)),
        lambda: recipes.hinton_supervised(num_classes=10, steps=STEPS, jitter=0.3, **SMALL),
        lambda: recipes.hinton_readout(num_classes=10, steps=STEPS, **SMALL),
        lambda: recipes.hinton_recurrent(num_classes=10, steps=STEPS, **SMALL),
        lambda: recipes.tuned_ff_conv((8, 8), 10, STEPS, [[16], [32]]),
        lambda: recipes.tuned_conv((8, 8), 10, STEPS, [[16], [32]], backprop=True),
    ],
    ids=[
        "collaboration",
        "pairs",
        "twin",
        "supervised",
        "readout",
        "recurrent",
        "conv",
        "its twin",
    ],
)
def test_classifiers(make, tmp_path):
    model = make()
    fit(model, X, Y, epochs=10)
    assert accuracy(model, X_TEST, DATA.y_test) > 0.7
    loaded = reload(model, tmp_path)
    assert_same([loaded.predict(X_TEST, verbose=0)], [model.predict(X_TEST, verbose=0)], 1e-6)


def test_the_encoder_learns_to_tell_hybrids_and_keeps_the_class():
    model = recipes.hinton_unsupervised(steps=5 * STEPS, **SMALL)
    history = fit(model, X, epochs=20, validation_data=(X_TEST,))
    assert history["val_loss"][-1] < 0.9 * history["val_loss"][0]
    probe = RidgeClassifier().fit(model.predict(X, verbose=0), Y)
    assert probe.score(model.predict(X_TEST, verbose=0), DATA.y_test) > 0.93


def test_a_twin_has_the_same_layers_and_shares_nothing():
    def layers():
        return [
            *dense(8, kernel_regularizer="l2"),
            ff.layers.FFBlock(keras.layers.Dense(5), "tanh"),
        ]

    model = classifier(layers)
    twin = recipes.backprop_twin(model)
    assert [tuple(w.shape) for w in twin.trainable_weights[::2]] == [(6, 8), (8, 5), (5, 3)]
    ours, theirs = model.get_weights(), values(twin.trainable_weights)
    fit(twin, np.float32(X[:, 3, :6]), Y % 3)
    assert_same(model.get_weights(), ours)
    assert all(
        differ([a], [b]) for a, b in zip(values(twin.trainable_weights), theirs, strict=True)
    )
