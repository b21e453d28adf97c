import datetime
import decimal
import pickle
import random

import joblib
import keras
import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.datasets import load_diabetes, load_iris
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.utils.estimator_checks import parametrize_with_checks

from keras_ff.wrappers import (
    ForwardForwardClassifier,
    ForwardForwardRegressor,
    TableEncoder,
    labels,
)

IRIS = load_iris(as_frame=True)
X, Y = IRIS.data, IRIS.target_names[IRIS.target]

fits_often = pytest.mark.skipif(
    keras.config.backend() != "torch", reason="it alone compiles no step to fit"
)


@fits_often
@parametrize_with_checks(
    [ForwardForwardClassifier((32,), epochs=5), ForwardForwardRegressor((32, 32), epochs=8)]
)
def test_scikit_learns_checks(estimator, check):
    check(estimator)


@fits_often
def test_unscaled_iris_with_string_labels():
    assert cross_val_score(ForwardForwardClassifier(random_state=0), X, Y, cv=3).mean() >= 0.93


@fits_often
def test_it_is_searched_in_a_pipeline_cloned_and_pickled(tmp_path):
    estimator = ForwardForwardClassifier(16, epochs=15, single_pass=True, random_state=0)
    rates = {"forwardforwardclassifier__learning_rate": [1e-9, 0.03]}
    search = GridSearchCV(make_pipeline(FunctionTransformer(), estimator), rates, cv=2).fit(X, Y)
    best = search.best_estimator_[-1]
    assert best.learning_rate == 0.03
    assert best.feature_names_in_.tolist() == X.columns.tolist()
    joblib.dump(best, tmp_path / "estimator.joblib")
    state = random.getstate()
    again = clone(best).fit(X, Y)
    assert random.getstate() == state
    for copy in (joblib.load(tmp_path / "estimator.joblib"), again):
        np.testing.assert_array_equal(copy.predict_proba(X), best.predict_proba(X))
    with pytest.raises(ValueError, match="same order"):
        best.predict(X[X.columns[::-1]])


def test_small_differences_between_large_values_count():
    seconds = 1.8e9 + np.arange(40.0)[:, None]
    late = np.arange(40) >= 20
    assert (
        ForwardForwardClassifier(16, random_state=0).fit(seconds, late).score(seconds, late) > 0.9
    )


def test_a_data_frame_as_it_is_with_a_class_that_this_fold_lacks():
    rng, n = np.random.default_rng(0), 900
    frame = pd.DataFrame(
        {
            "town": rng.choice(np.array(["Oslo", "Köln", "Rome", None]), n),
            "member": pd.array(rng.random(n) < 0.5, "boolean"),
            "day": pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.integers(700, size=n), "D"),
            "age": np.where(rng.random(n) < 0.3, np.nan, rng.normal(40, 9, n)),
        }
    )
    signs = [frame.town == "Köln", frame.member, frame.day.dt.day_of_week >= 5, frame.age.isna()]
    y = np.where(np.sum(signs, axis=0) >= 2, "yes", "no")
    estimator = ForwardForwardClassifier(
        64, epochs=25, class_weight={"yes": 1.5, "maybe": 9}, random_state=0
    )
    assert estimator.fit(frame[:700], y[:700]).score(frame[700:], y[700:]) > 0.95
    new = frame[:2].assign(town="Lima", member=[None, True], day=["2025-05-03", "2025-05-04"])
    estimator = pickle.loads(pickle.dumps(estimator))
    assert estimator.predict(new.assign(age=np.nan)).tolist() == ["yes", "yes"]


@pytest.mark.parametrize("dtype", ["bool", "boolean", "category"])
def test_labels_keep_their_type(dtype):
    classes, numbers = labels.numbered(pd.Series([True, False, True], dtype=dtype))
    assert (classes.dtype, numbers.tolist()) == (bool, [1, 0, 1])


def encoded(train, new=None):
    encoder = TableEncoder().fit(pd.DataFrame({"a": train}))
    return encoder.transform(pd.DataFrame({"a": train if new is None else new}))


@pytest.mark.parametrize(
    "column",
    [
        [1, None, 2, 9],
        pd.array([1, None, 2, 9], "Int64"),
        [decimal.Decimal(1), None, decimal.Decimal(2), decimal.Decimal(9)],
        ["1", None, " 2", "9.0"],
        pd.to_timedelta([1, None, 2, 9], "s"),
        [datetime.time(0, 0, 1), None, datetime.time(0, 0, 2), datetime.time(0, 0, 9)],
    ],
)
def test_a_gap_takes_the_median_and_a_flag(column):
    assert encoded(column).tolist() == [[1, 0], [2, 1], [2, 0], [9, 0]]


def test_a_stray_text_among_numbers_is_a_gap():
    assert encoded([*map(str, range(21)), "?"])[-2:].tolist() == [[20, 0], [10, 1]]


DAYS = pd.to_datetime(["1970-01-02", "1970-01-09"])


@pytest.mark.parametrize(
    "column",
    [DAYS, DAYS.date, DAYS.astype(str), DAYS.to_period("D"), DAYS.tz_localize("UTC")],
)
def test_dates_give_their_time_and_their_place_in_the_week(column):
    first, second = encoded(column)
    assert (first[0], second[0]) == (86_400, 8 * 86_400)
    np.testing.assert_allclose([first[2], second[2]], np.sin(2 * np.pi / 7))


def test_categories_keep_their_meaning_and_new_ones_are_zeros():
    train = pd.Categorical([10, 20, 10])
    assert encoded(train, [20.0, 30.0, np.nan]).tolist() == [[0, 1], [0, 0], [0, 0]]
    assert encoded(["a", 1, None], ["a ", None, "b"]).tolist() == [[0, 0, 1], [1, 0, 0], [0, 0, 0]]


def test_weights_encode_as_repeated_rows_do():
    frame = pd.DataFrame({"name": [f"n{i}" for i in range(30)], "size": [np.nan, *range(29)]})
    weight = np.arange(30) % 3
    repeated = frame.loc[frame.index.repeat(weight)][::-1]
    weighted = TableEncoder().fit(frame, sample_weight=weight).transform(frame)
    np.testing.assert_array_equal(weighted, TableEncoder().fit(repeated).transform(frame))


def test_columns_that_cannot_be_read_are_named():
    frame = pd.DataFrame({"id": [f"row {i}" for i in range(30)], "size": range(30)})
    with pytest.warns(UserWarning, match="'id'"):
        encoder = TableEncoder().fit(frame)
    assert encoder.transform(frame).tolist() == [[i] for i in range(30)]
    for wrong in ("1,5", np.inf, pd.Timestamp(0)):
        with pytest.raises(ValueError, match="column 'size'"):
            encoder.transform(frame.assign(size=wrong))
    with pytest.raises(ValueError, match="no value in them repeats"):
        TableEncoder().fit(frame[["id"]])


@pytest.mark.parametrize(
    ("x", "y", "class_weight", "message"),
    [
        (X, Y, {0: 2}, r"keys \[0\]"),
        (X, IRIS.target, {"1": 2}, r"keys \['1'\]"),
        (X, Y, {"Setosa": 2}, "Setosa"),
        (X, Y, {"setosa": -1}, "at least 0"),
        (X, pd.Series(Y).shift(), None, "no label"),
        (X[:2], pd.Series([1, "a"]), None, "mixes"),
        (X[:30], 1000 * np.arange(30), None, "Regressor"),
        (X.assign(tags=[["a"]] * 150), Y, None, "column 'tags'"),
        (X, X.iloc[:, 0], None, "Regressor"),
        (*load_diabetes(return_X_y=True), None, "Regressor"),
    ],
)
def test_mistaken_data(x, y, class_weight, message):
    with pytest.raises(ValueError, match=message):
        ForwardForwardClassifier(class_weight=class_weight).fit(x, y)
