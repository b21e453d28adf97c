"""Inputs need no scaling: no change of a column's unit, offset or tail costs accuracy."""

import keras
import numpy as np
import pandas as pd
import pytest
from helpers import accuracy, assert_same, dense, fit, reload, values
from sklearn import datasets
from sklearn.metrics import roc_auc_score

import keras_ff as ff

RNG = np.random.default_rng(0)
X = RNG.normal(size=(4000, 4))
Y = X[:, 0] > 0


def with_cells(x, share, value):
    """The first column with `value` in some of the 3,000 training rows."""
    x = x.copy()
    x[np.random.default_rng(1).choice(3000, max(int(share * 3000), 1), replace=False), 0] = value
    return x


def score(model, x, y=Y, **options):
    fit(model, x[:3000], y[:3000], epochs=3, batch_size=50, **options)
    return accuracy(model, x[3000:], y[3000:])


@pytest.fixture(scope="module")
def fresh():
    """Gives one model, each time untrained again, so that its step is compiled once."""
    keras.utils.set_random_seed(0)
    model = ff.FFClassifier([keras.Input((4,)), *dense(48, 48)], 2)
    model.compile()
    model.make_train_function()
    variables = model.variables + model.optimizer.variables
    start = values(variables)

    def reset():
        for variable, value in zip(variables, start, strict=True):
            variable.assign(value)
        return model

    return reset


@pytest.fixture(scope="module")
def clean(fresh):
    found = score(fresh(), X)
    assert found > 0.97
    return found


CHANGES = {
    "one outlier": lambda x: with_cells(x, 0, 999),
    "one overflow": lambda x: with_cells(x, 0, -1e30),
    "a marker in a fifth": lambda x: with_cells(x, 0.2, -999),
    "exp(2x)": lambda x: np.exp(2 * x),
    "exp(3x)": lambda x: np.exp(3 * x),
    "both tails": lambda x: np.sinh(3 * x),
    "seconds within an hour": lambda x: 1.8e9 + 450 * x,
    "nanoseconds as integers": lambda x: (1.8e18 + 4e9 * x).astype("int64"),
    "a constant column": lambda x: x * [1, 1, 1, 0] + [0, 0, 0, 7],
    "a column that is rarely on": lambda x: np.c_[x[:, :3], 1e4 * (x[:, 3] > 2.5)],
}


@pytest.mark.parametrize("change", CHANGES)
def test_a_changed_column_costs_no_accuracy(change, fresh, clean):
    assert score(fresh(), CHANGES[change](X)) > clean - 0.02


@pytest.mark.parametrize("seed", range(6))
def test_random_units_offsets_tails_and_outliers(seed, fresh, clean):
    rng = np.random.default_rng(seed)
    bent = np.expm1(X * (tails := rng.uniform(0.01, 3, 4) * rng.choice([-1, 1], 4))) / tails
    x = (bent + rng.choice([0, 1e3, -1e8], 4)) * 10.0 ** rng.integers(-9, 9, 4)
    x[rng.integers(3000, size=8), rng.integers(4, size=8)] *= 1e6
    assert score(fresh(), x) > clean - 0.02


@pytest.mark.parametrize(
    "change",
    [lambda x: x / 255, lambda x: x * [1000, 1, 1, 1], lambda x: x + np.array([273, 0, 0, 0])],
    ids=["all", "one unit", "one offset"],
)
def test_a_later_fit_on_another_scale(change, fresh, clean):
    model = fresh()
    score(model, X)
    fit(model, change(X[:200]), Y[:200])
    assert accuracy(model, change(X[3000:]), Y[3000:]) > clean - 0.02


def test_digits_from_0_to_255_and_then_from_0_to_1():
    data, model = ff.datasets.load("digits"), ff.FFClassifier(dense(100), 10)
    model.compile()
    fit(model, data.x_train * 15.0, data.y_train, epochs=4)
    before = model.standardizer.knots.numpy().copy()
    # Other classes are no other scale.
    fit(model, data.x_train[data.y_train < 3] * 15.0, data.y_train[data.y_train < 3])
    assert_same([model.standardizer.knots.numpy()], [before])
    fit(model, data.x_train / 16, data.y_train, epochs=3)
    assert accuracy(model, data.x_test / 16, data.y_test) > 0.95


def test_rows_of_no_weight_are_as_good_as_absent(fresh):
    x, weight = np.r_[np.full((30, 4), 1e20), X[:200]], np.r_[np.zeros(30), np.ones(200)]
    model, found = fresh(), []
    for rows in (slice(None), slice(30, None)):
        fit(
            fresh(), x[rows], np.r_[Y[:30], Y[:200]][rows], sample_weight=weight[rows], shuffle=True
        )
        found.append(model.get_weights())
    assert_same(*found)
    # In a stream they stay in their batch, and must still not overflow.
    fit(fresh(), (batch for batch in [(x, np.r_[Y[:30], Y[:200]], weight)]), steps_per_epoch=1)
    assert all(np.isfinite(part).all() for part in model.get_weights())


def test_times_in_a_stream_keep_their_digits(fresh, clean, tmp_path):
    x, model = 1.8e9 + 10 * X, fresh()
    batches = [(x[rows], Y[rows]) for rows in np.split(np.arange(3000), 60)]
    fit(model, (batch for batch in batches * 3), steps_per_epoch=180)
    assert accuracy(reload(model, tmp_path), x[3000:], Y[3000:]) > clean - 0.02


def test_an_outlier_that_comes_late_in_a_stream(fresh, clean):
    x, model = X.copy(), fresh()
    x[2900, 0] = 1e20
    batches = [(x[rows], Y[rows]) for rows in np.split(np.arange(3000), 60)]
    fit(model, (batch for batch in batches * 3), steps_per_epoch=180)
    assert accuracy(model, X[3000:], Y[3000:]) > clean - 0.02


def test_columns_are_matched_by_name(tmp_path):
    frame, model = pd.DataFrame(X[:200], columns=list("abcd")), ff.FFClassifier(dense(8), 2)
    model.compile()
    fit(model, frame, Y[:200])
    loaded = reload(model, tmp_path)
    assert_same([loaded.predict_goodness(frame[list("dbac")])], [loaded.predict_goodness(X[:200])])
    with pytest.raises(ValueError, match=r"Missing: \['a'\]. New: \['e'\]"):
        loaded.predict(frame.rename(columns={"a": "e"}))


def encoder_of(x):
    model = ff.FFEncoder(dense(64, 64))
    model.compile()
    fit(model, x, epochs=10, shuffle=True)
    return model


def test_the_encoder_notices_what_its_layers_cannot_see():
    x = np.c_[np.exp(X[:500, :2]), 5 + X[:500, 2], np.zeros(500)]
    model = encoder_of(x)
    typical = np.median(x, axis=0)
    strange = [typical + np.array([0, 0, 0, 1e6]), *(typical * (1 + 999 * np.eye(4)[:3]))]
    assert model.anomaly_score(np.array(strange)).min() > model.anomaly_score(x).max()


@pytest.mark.parametrize(
    ("load", "normal", "isolation_forest"),
    [(datasets.load_breast_cancer, 1, 0.96), (datasets.load_wine, 1, 0.92)],
)
def test_anomalies_rank_as_under_an_isolation_forest(load, normal, isolation_forest):
    x, y = load(return_X_y=True)
    seen = (y == normal) & (np.arange(len(y)) % 3 > 0)
    found = roc_auc_score(y[~seen] != normal, encoder_of(x[seen]).anomaly_score(x[~seen]))
    assert found > isolation_forest - 0.01
