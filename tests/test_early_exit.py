import keras
import numpy as np
import pytest
from helpers import assert_same, dense, fit
from scipy.special import softmax

import keras_ff as ff

DATA = ff.datasets.load("digits")


def trained(kind=ff.SinglePassClassifier, epochs=3, **options):
    model = kind([*dense(24), keras.layers.BatchNormalization(), *dense(24, 24)], 10, **options)
    model.compile()
    fit(model, DATA.x_train[:600], DATA.y_train[:600], epochs=epochs)
    return model


@pytest.mark.parametrize("kind", [ff.FFClassifier, ff.SinglePassClassifier])
def test_each_sample_leaves_at_its_first_safe_lead(kind):
    model, held_out = trained(kind), DATA.x_train[600:]
    early = ff.EarlyExit(model, held_out, tolerance=0.01, batch_size=16)
    probabilities, depths = early.predict(DATA.x_test, return_depths=True)

    running = model.predict_goodness(DATA.x_test).cumsum(axis=1) * model.vote_scale.numpy()
    ranked = np.sort(running, axis=2)
    expected = (ranked[..., -1] - ranked[..., -2] > [*early.margins, -1]).argmax(axis=1)
    assert depths.tolist() == (expected + 1).tolist()
    # An exit that few would take is closed, and whether the second is depends on rounding.
    open_exits = {i + 1 for i, margin in enumerate(early.margins) if margin < np.inf}
    assert set(depths) == open_exits | {3} >= {1, 3}
    assert_same([probabilities], [softmax(running[range(len(depths)), expected], axis=1)], 1e-4)

    changed = early.predict(held_out).argmax(1) != model.predict(held_out, verbose=0).argmax(1)
    # A sample whose lead is the margin may round either way.
    assert 0 < changed.sum() <= 0.01 * len(held_out) + 2


@pytest.mark.parametrize("options", [{"voters": [1]}, {"schedule": ff.Layerwise(2)}])
def test_layers_past_the_last_voter_never_run(options):
    model = trained(**options)
    probabilities, depths = ff.EarlyExit(model, DATA.x_train).predict(DATA.x_test, True)
    assert depths.max() == 2
    whole = model.predict(DATA.x_test, verbose=0)
    assert_same([probabilities[depths == 2]], [whole[depths == 2]], 1e-4)


def test_a_recurrent_model_is_refused():
    with pytest.raises(ValueError, match="one after another"):
        ff.EarlyExit(ff.RecurrentFFClassifier(dense(4), 10), DATA.x_test)


def test_an_exit_that_few_would_take_is_closed():
    model = trained()
    model.heads[0].kernel.assign(1e-3 * np.random.default_rng(0).normal(size=(24, 10)))
    early = ff.EarlyExit(model, DATA.x_train, tolerance=0.01)
    probabilities, depths = early.predict(DATA.x_test, return_depths=True)
    assert early.margins[0] == np.inf
    assert set(depths) == {2, 3}
    whole = model.predict(DATA.x_test, verbose=0)
    assert_same([probabilities[depths == 3]], [whole[depths == 3]], 1e-4)
