"""FFClassifier as a whole Keras model."""

import keras
import numpy as np
import pandas as pd
import pytest
import reference
from helpers import accuracy, assert_same, blobs, classifier, dense, fit, reload, values
from sklearn.datasets import make_circles

import keras_ff as ff

X, Y = blobs(100)
METRICS = {"metrics": ["accuracy"]}


@pytest.fixture(scope="module")
def trained():
    model = classifier(compiling=METRICS)
    fit(model, X, Y, epochs=10, batch_size=25)
    return model


@pytest.mark.parametrize(
    ("options", "loss"),
    [
        ({"collaboration": "all", "negatives": "random"}, "threshold"),
        ({"collaboration": "none"}, "entropy"),
        ({"minimize_goodness": True}, "auto"),
    ],
)
def test_it_learns(options, loss):
    model = classifier(lambda: dense(32, 32), compiling={"loss": loss}, **options)
    fit(model, X, Y, epochs=30, batch_size=10)
    assert accuracy(model, *blobs(seed=1)) > 0.95


def test_defaults_tell_two_rings_apart():
    x, y = make_circles(1000, noise=0.05, factor=0.5, random_state=0)
    model = classifier(lambda: dense(64, 64), classes=2, features=2)
    fit(model, x[:800], y[:800], epochs=15)
    assert accuracy(model, x[800:], y[800:]) >= 0.97


def test_it_learns_under_mixed_float16(tmp_path):
    keras.config.set_dtype_policy("mixed_float16")
    try:
        model = classifier(schedule=ff.Layerwise(4))
    finally:
        keras.config.set_dtype_policy("float32")
    assert isinstance(model.optimizer, keras.optimizers.LossScaleOptimizer)
    fit(model, X * 1e6, Y, epochs=8, batch_size=10)
    assert model.predict(X * 1e6, verbose=0).dtype == "float32"
    assert accuracy(model, X * 1e6, Y) > 0.95
    assert_same(
        values(reload(model, tmp_path).optimizer.variables), values(model.optimizer.variables)
    )


def test_units_do_not_matter(trained):
    x = X * np.float32([1e-18, 1e-3, 1, 255, 1e6, 1e20]) + np.float32([0, 0, 50, 9, -1e7, 0])
    model = classifier(compiling=METRICS)
    fit(model, x, Y, epochs=10, batch_size=25)
    assert_same([model.predict(x, verbose=0)], [trained.predict(X, verbose=0)], 0.01)


def test_goodness_and_validation_loss_match_numpy():
    loss = {"loss": ff.losses.Threshold(2.0), **METRICS}
    model = classifier(
        lambda: dense(9, 8, normalization="rms"), compiling=loss, collaboration="all"
    )
    weights = values([model.label_embedding]) + [
        w for f in model.ff_layers for w in f.get_weights()
    ]
    expected = np.array(
        [
            reference.goodness(weights, X, c, [reference.mean_square] * 2, model.label_scale)
            for c in range(3)
        ]
    ).T
    assert_same([model.predict_goodness(X, batch_size=32)], [expected], 1e-5)
    total, rows = expected.sum(axis=1), np.arange(100)
    pairs = [reference.threshold(2.0)(total[rows, Y], total[rows, (Y + k) % 3]) for k in (1, 2)]
    # 100 samples leave a last batch of 4.
    found = model.evaluate(X, Y, batch_size=32, verbose=0)
    assert_same(found, [2 * np.mean(pairs), (total.argmax(axis=1) == Y).mean()], 1e-5)


def test_a_prediction_does_not_depend_on_its_batch():
    model = classifier(lambda: [*dense(8), keras.layers.BatchNormalization(), *dense(8)])
    fit(model, X, Y)
    together = model.predict(X, verbose=0)
    assert_same([model.predict(X, batch_size=7, verbose=0)], [together], 1e-5)
    assert_same([model.predict(X[-1:], verbose=0)], [together[-1:]], 1e-5)


def test_the_last_short_batch_is_learned_from():
    # No standardiser, which would start from all the data of a `fit`.
    whole, cut = (classifier(lambda: dense(16, 8, normalization="rms")) for _ in range(2))
    fit(whole, X[:33], Y[:33])
    fit(cut, X[:32], Y[:32])
    cut.train_on_batch(X[32:33], Y[32:33])
    assert_same(values(whole.trainable_weights), values(cut.trainable_weights), 1e-5)


def test_logs_and_stock_callbacks(tmp_path):
    model = classifier(compiling=METRICS)
    path = str(tmp_path / "best.keras")
    callbacks = [
        keras.callbacks.EarlyStopping(min_delta=100, patience=2, restore_best_weights=True),
        keras.callbacks.ModelCheckpoint(path, save_best_only=True, mode="max"),
    ]
    history = fit(model, X, Y, epochs=9, validation_split=0.2, callbacks=callbacks)
    names = {"loss", "accuracy", *(f"{layer.name}_loss" for layer in model.ff_layers)}
    assert set(history) == names | {f"val_{name}" for name in names}
    assert len(history["loss"]) == 3
    assert_same(keras.models.load_model(path).get_weights(), model.get_weights())


@pytest.mark.parametrize(("classes", "scored"), [(3, 8 * 2), (24, 2)])
def test_training_metrics_score_a_share_of_the_samples(classes, scored):
    count = keras.metrics.SparseCategoricalAccuracy()
    model = classifier(classes=classes, compiling={"metrics": [count]})
    fit(model, X[:96], Y[:96], batch_size=12)
    assert count.count.numpy() == scored


def test_class_weight_raises_the_rare_classes():
    rng = np.random.default_rng(0)
    y = rng.choice(3, 2000, p=[0.9, 0.07, 0.03])
    x = rng.normal(size=(2000, 6)) + 1.5 * np.eye(6)[y] * (y > 0)[:, None]

    def recalls(**options):
        model = classifier()
        fit(model, x, y, epochs=3, **options)
        return np.array([accuracy(model, x[y == rare], rare) for rare in (1, 2)])

    assert (recalls(class_weight={1: 13, 2: 30}) > recalls() + 0.2).all()


def test_a_weight_counts_as_repetition():
    weight = np.array([2, 0, 1, 1], "float32")
    sgd = [{"optimizer": keras.optimizers.SGD(0.1)} for _ in range(2)]
    weighted, repeated = (classifier(classes=2, compiling=options) for options in sgd)
    weighted.train_on_batch(X[:4], Y[:4] % 2, sample_weight=weight)
    repeated.train_on_batch(X[[0, 0, 2, 3]], Y[[0, 0, 2, 3]] % 2)
    assert_same(weighted.get_weights(), repeated.get_weights(), 1e-5)


def test_forms_of_data_give_the_same_model():
    pixels, y = np.random.default_rng(0).integers(0, 256, (32, 2, 3)), Y[:32] % 2

    def goodness(x, y):
        keras.utils.set_random_seed(0)
        model = ff.FFClassifier(dense(8), 2)
        model.compile(**METRICS)
        fit(model, x, y)
        return [model.predict_goodness(x)]

    flat = pixels.reshape(32, 6)
    clean = goodness(flat.astype("float32"), y)
    for form in [
        (pixels.astype("uint8"), y[:, None]),
        (flat.astype("float64"), np.eye(2)[y]),
        (pd.DataFrame(flat).astype({0: "Int64", 1: object}), pd.Series(y == 1)),
        (flat.tolist(), y.astype(float).tolist()),
    ]:
        assert_same(goodness(*form), clean, 1e-5)


def test_streams_build_the_model_and_bad_samples_are_left_out():
    x, y = X[:32].copy(), Y[:32].copy()
    x[3, 1], y[5] = np.nan, 7
    weight = np.ones(32, "float32")
    weight[[3, 5]] = 0
    weight *= 32 / 30  # The loss is the mean over the good samples.

    def trained_on(*batch):
        keras.utils.set_random_seed(0)
        model = ff.FFClassifier(dense(8, 8), 3, seed=0)
        model.compile(keras.optimizers.SGD(0.1), **METRICS)
        fit(model, (batch for _ in range(9)), steps_per_epoch=2)
        return values(model.trainable_weights)

    with pytest.warns(UserWarning, match="left out 4 samples"):
        dirty = trained_on(x, y)
    assert_same(dirty, trained_on(X[:32], Y[:32], weight), 1e-5)


class BlackBox(keras.layers.Layer):
    """Runs outside the framework, where no gradient exists."""

    def compute_output_shape(self, input_shape):
        return input_shape

    def call(self, x):
        def quantise(array):
            return np.round(4 * np.asarray(array)).astype("float32")

        if keras.config.backend() == "jax":
            import jax

            return jax.pure_callback(quantise, jax.ShapeDtypeStruct(x.shape, x.dtype), x)
        if keras.config.backend() == "torch":
            return keras.ops.convert_to_tensor(quantise(x.cpu().numpy()))
        import tensorflow as tf

        return tf.ensure_shape(tf.numpy_function(quantise, [x], "float32"), x.shape)


def test_layers_learn_on_both_sides_of_a_black_box():
    model = classifier(
        lambda: [BlackBox(), *dense(32), BlackBox(), *dense(32)], voters=[-1], collaboration="none"
    )
    fit(model, X, Y, epochs=15, batch_size=20)
    assert accuracy(model, X, Y) > 0.95


def test_a_convolutional_block_sees_the_label_at_every_position():
    def layers():
        block = ff.layers.FFBlock(keras.layers.Conv1D(16, 3), "relu")
        return [keras.layers.Reshape((6, 1)), block, keras.layers.MaxPool1D(), *dense(16)]

    model = classifier(layers)
    fit(model, X, Y, epochs=15, batch_size=20)
    assert accuracy(model, X, Y) > 0.9


@pytest.mark.parametrize(
    ("mode", "expected"),
    [("none", [1, 40, 1]), ("previous", [1, 41, 42]), ("all", [42, 42, 42])],
)
def test_an_open_threshold_suits_the_layers_and_gamma(mode, expected):
    def layers():
        sums = {"goodness": "sum_of_squares"}
        return (
            dense(8, normalization="unit", **sums)
            + dense(40, **sums)
            + dense(8, normalization="unit", **sums)
        )

    model = classifier(layers, compiling={"loss": ff.losses.Threshold()}, collaboration=mode)
    assert model.thresholds == pytest.approx(expected)
    assert [loss.alpha for loss in model.local_losses] == pytest.approx([10, 1, 10])


def test_summary_lists_the_layers(trained, capsys):
    trained.summary(line_length=100)
    text = capsys.readouterr().out
    assert all(f"(None, {width})" in text for width in (16, 12, 8))


def test_a_rescaled_vote_gives_unlike_layers_the_same_voice():
    def trained(goodness):
        collaboration = ff.Collaboration("all", rescale=True)
        model = classifier(
            lambda: dense(8) + dense(16, goodness=goodness), collaboration=collaboration
        )
        fit(model, X, Y)
        return [model.predict(X, verbose=0)]

    assert_same(trained("sum_of_squares"), trained("mean_of_squares"), 1e-4)
