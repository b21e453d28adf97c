"""What is reported is true: on two classes, and on streams with bad samples."""

import keras
import numpy as np
import pytest
from helpers import assert_same, blobs, classifier, dense, fit
from sklearn import metrics

import keras_ff as ff

X, Y = blobs(200, classes=2)
Y = Y ^ (np.random.default_rng(0).random(200) < 0.15)


def test_two_classes_give_scikit_learns_values_in_any_form_of_labels():
    ours = [
        keras.metrics.AUC(num_thresholds=5000),
        keras.metrics.Precision(),
        keras.metrics.Recall(),
        keras.metrics.F1Score(),
        keras.metrics.F1Score("macro", name="macro"),
        keras.metrics.Recall(class_id=0, name="specificity"),
        "binary_accuracy",
        "accuracy",
    ]
    model = classifier(lambda: dense(8), classes=2, compiling={"metrics": ours})
    fit(model, X, Y, epochs=3)
    probabilities = model.predict(X, verbose=0)
    said = probabilities.argmax(axis=1)
    expected = [
        metrics.roc_auc_score(Y, probabilities[:, 1]),
        *metrics.precision_recall_fscore_support(Y, said, average="binary")[:3],
        metrics.f1_score(Y, said, average="macro"),
        metrics.recall_score(Y, said, pos_label=0),
        *[metrics.accuracy_score(Y, said)] * 2,
    ]
    for labels in (Y, np.eye(2)[Y]):
        assert_same(np.hstack(model.evaluate(X, labels, verbose=0)[1:]), expected, 2e-3)


@pytest.mark.parametrize("kind", [ff.FFClassifier, ff.SinglePassClassifier])
def test_a_stream_reports_its_good_samples_alone(kind):
    model = kind([keras.Input((6,)), *dense(8)], 2)
    model.compile(metrics=["accuracy", "auc"], weighted_metrics=["accuracy"])
    x, weight = X.copy(), np.linspace(1, 2, 200)
    good = np.random.default_rng(0).random(200) < np.linspace(0, 1, 200) ** 2
    x[~good, 2] = np.nan
    stream = ((x[rows], Y[rows], weight[rows]) for rows in np.split(np.arange(200), 20))
    with pytest.warns(UserWarning, match=f"left out {(~good).sum()} samples"):
        found = model.evaluate(stream, steps=20, verbose=0)
    assert_same(
        found, model.evaluate(X[good], Y[good], sample_weight=weight[good], verbose=0), 1e-5
    )


@pytest.mark.parametrize("row", [[1, 1, 0], [0.7, 0.3, 0]], ids=["multi-label", "mixed up"])
def test_a_stream_of_several_labels_is_refused(row):
    model, x = classifier(lambda: dense(4)), X[:4]
    plain, mixed = (x, np.eye(3)[[0, 1, 2, 0]]), (x, np.array([row] * 4, float))
    before = model.get_weights()
    with pytest.raises(ValueError, match="several classes"):
        fit(model, (batch for batch in [plain, mixed]))
    assert_same(model.get_weights(), before)
    with pytest.raises(ValueError, match="several classes"):
        model.evaluate((batch for batch in [plain, mixed]), steps=2, verbose=0)


@pytest.mark.parametrize("local", [False, True])
def test_a_function_may_give_one_number_for_a_whole_batch(local):
    def surest(y, probabilities):
        return keras.ops.max(probabilities)

    x, y = blobs(24)
    layers = [keras.Input((6,)), keras.layers.Dense(4), keras.layers.Dense(3, "softmax")]
    model = ff.localize(keras.Sequential(layers), 2) if local else classifier()
    model.compile(loss="sparse_categorical_crossentropy" if local else "auto", metrics=[surest])
    fit(model, x, y)
    expected = model.predict(x, verbose=0).reshape(3, -1).max(axis=1).mean()
    assert model.evaluate(x, y, 8, verbose=0)[1] == pytest.approx(expected, rel=1e-5)
