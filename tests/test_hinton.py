"""Peer normalisation, the read-out, jitter, the encoder and the recurrent model."""

import keras
import numpy as np
import pytest
import reference
from helpers import (
    NextLabel,
    accuracy,
    assert_same,
    blobs,
    classifier,
    dense,
    differ,
    fit,
    reload,
    to_numpy,
    values,
)
from keras import ops
from sklearn.linear_model import RidgeClassifier
from sklearn.metrics import roc_auc_score

import keras_ff as ff

X, Y = blobs(96)


def no_loss(y_true, goodness):
    return 0 * goodness[:, 0]


def test_peer_normalisation_matches_numpy_and_reaches_a_unit_that_is_off(tmp_path):
    model = classifier(
        lambda: dense(4, normalization=None, peer_normalization=0.5),
        compiling={"optimizer": keras.optimizers.SGD(1.0), "loss": no_loss},
    )
    layer = model.ff_layers[0]
    layer.bias.assign([0, 1, 2, -100])
    kernel, bias, embedding = values([layer.kernel, layer.bias, model.label_embedding])
    running = 0.1 * np.maximum(X @ kernel + bias + model.label_scale * embedding[Y], 0).mean(axis=0)
    assert model.train_on_batch(X, Y, return_dict=True)["loss"] == pytest.approx(
        0.5 * running.var(), rel=1e-4
    )
    expected_bias = bias - 0.5 * 2 * (running - running.mean()) / 4 * 0.1
    assert expected_bias[3] > -100
    assert_same(values([layer.running_activity, layer.bias]), [running, expected_bias], 1e-5)
    model.compile()
    assert_same(values([reload(model, tmp_path).ff_layers[0].running_activity]), [running], 1e-5)


def test_the_readout_learns_and_sends_no_gradient_into_the_layers():
    def trained(**options):
        model = classifier(lambda: dense(32, 32), negatives="random", **options)
        fit(model, X, Y, epochs=10, batch_size=16)
        return model

    model = trained(readout=True)
    x, y = blobs(seed=1)
    assert (model.predict_readout(x).argmax(axis=1) == y).mean() > 0.95
    without = trained()
    assert_same([model.predict_goodness(x)], [without.predict_goodness(x)], 1e-4)
    with pytest.raises(ValueError, match="readout=True"):
        without.predict_readout(x)


def test_negatives_come_from_the_readout():
    model = classifier(negatives=ff.negatives.HardNegatives("readout"), readout=True)
    model.readout.bias.assign([100, -100, 0])
    before = values([model.label_embedding])[0]
    fit(model, X, np.zeros(96))
    changed = (values([model.label_embedding])[0] != before).any(axis=1)
    assert changed.tolist() == [True, False, True]


def test_jitter_is_on_in_training_alone():
    def layers():
        return [
            keras.layers.Reshape((2, 3, 1)),
            keras.layers.RandomTranslation(0.5, 0.5),
            keras.Sequential([keras.layers.RandomRotation(0.1), keras.layers.RandomZoom(0.1)]),
            keras.layers.RandomShear(0.1),
            *dense(8, normalization="rms"),
        ]

    model = classifier(layers, classes=2, compiling={"optimizer": keras.optimizers.SGD(0.0)})
    history = fit(model, X, Y % 2, epochs=2, validation_data=(X, Y % 2))
    assert history["loss"][0] != history["loss"][1]
    assert history["val_loss"][0] == history["val_loss"][1]
    # Only JAX can compile these layers, and PyTorch compiles nothing unless it is asked to.
    assert model.jit_compile == (keras.config.backend() == "jax")


def test_hybrids_are_patches_of_two_images():
    images = ops.convert_to_tensor(
        np.arange(50, dtype="float32")[:, None, None, None] * np.ones((20, 24, 3), "float32")
    )
    hybrids = to_numpy(ff.fakes.HybridImages()(images, keras.random.SeedGenerator(0)))
    assert all(len(np.unique(hybrid)) == 2 for hybrid in hybrids)
    assert (hybrids == hybrids[..., :1]).all()
    own = hybrids == to_numpy(images)
    assert own.mean() == pytest.approx(0.5, abs=0.05)
    assert (own[:, 1:] == own[:, :-1]).mean() > 0.85 < (own[:, :, 1:] == own[:, :, :-1]).mean()


def test_shuffling_keeps_columns_and_breaks_their_relation():
    table = np.arange(500, dtype="float32")[:, None] * np.float32([1, -1])
    shuffle = ff.fakes.ShuffledFeatures(noise=0)
    fakes = to_numpy(shuffle(ops.convert_to_tensor(table), keras.random.SeedGenerator(0)))
    assert all(np.isin(fakes[:, i], table[:, i]).all() for i in range(2))
    assert abs(np.corrcoef(fakes.T)[0, 1]) < 0.15


def encoder(layers=None, optimizer="auto", **options):
    keras.utils.set_random_seed(1)
    model = ff.FFEncoder([keras.Input((6,)), *(layers() if layers else dense(32, 32))], **options)
    model.compile(optimizer)
    return model


def test_the_encoder_gives_features_and_finds_outliers():
    x, y = blobs(600)
    model, plot = encoder(), ff.callbacks.EntropyPlot(X)
    history = fit(
        model, x, epochs=15, validation_data=(X,), callbacks=[plot, ff.callbacks.EWAPlot()]
    )
    assert model.evaluate(X, verbose=0) == pytest.approx(history["val_loss"][-1])
    assert plot.history["accuracy"][-1][-1] > 0.65  # Chance is 0.5.
    probe = RidgeClassifier().fit(model.predict(x, verbose=0), y)
    assert probe.score(model.predict(X, verbose=0), Y) > 0.95
    far = X + 30 * np.random.default_rng(5).normal(size=X.shape)
    assert detection(model, far) > 0.95


def detection(model, anomalies):
    return roc_auc_score([0] * 96 + [1] * 96, model.anomaly_score(np.concatenate([X, anomalies])))


def test_minimised_goodness_finds_anomalies_between_clusters():
    x, model = blobs(600)[0], encoder(minimize_goodness=True)
    fit(model, x, epochs=15)
    assert detection(model, np.random.default_rng(5).uniform(x.min(0), x.max(0), X.shape)) > 0.9


def test_the_encoders_update_on_given_negatives_matches_numpy():
    fakes = X[::-1] ** 2
    model = encoder(
        lambda: dense(5, 4, normalization="rms"),
        keras.optimizers.SGD(1.0),
        negatives="given",
        minimize_goodness=False,
    )
    before = values(model.trainable_weights)
    model.train_on_batch(X, fakes)
    expected = []
    real, fake = X.astype("float64"), fakes.astype("float64")
    for kernel, bias in zip(before[::2], before[1::2], strict=True):
        inputs = [v / np.sqrt(reference.mean_square(v) + 1e-30)[:, None] for v in (real, fake)]
        real, fake = (np.maximum(v @ kernel + bias, 0) for v in inputs)
        slope = 10 / (1 + np.exp(10 * (reference.mean_square(real) - reference.mean_square(fake))))
        errors = [sign * slope[:, None] * 2 * h / h.size for sign, h in ((-1, real), (1, fake))]
        expected += [
            kernel - sum(v.T @ e for v, e in zip(inputs, errors, strict=True)),
            bias - sum(errors).sum(axis=0),
        ]
    assert_same(values(model.trainable_weights), expected, 1e-4)


def recurrent(layers=None, optimizer="auto", **options):
    keras.utils.set_random_seed(1)
    model = ff.RecurrentFFClassifier(
        [keras.Input((6,)), *(layers() if layers else dense(16, 12))], 3, **options
    )
    model.compile(optimizer, metrics=["accuracy"])
    return model


def test_the_recurrent_model_learns_in_every_layer():
    model = recurrent()
    fit(model, X, Y, epochs=20, batch_size=16)
    x, y = blobs(seed=1)
    assert accuracy(model, x, y) > 0.95
    assert (model.predict_goodness(x).argmax(axis=2) == y[:, None]).mean(axis=0).min() > 0.9


def test_the_recurrent_update_is_local_in_depth_and_in_time():
    """Against gradients derived by hand, in which every input counts as a constant."""
    model = recurrent(
        lambda: dense(7, 6, 5, normalization="rms"),
        keras.optimizers.SGD(1.0),
        negatives=NextLabel(),
    )
    ups = [layer.kernel for layer in model.ff_layers]
    downs = [*(connection.kernel for connection in model.top_down), model.label_embedding]
    up, down = values(ups), values(downs)

    def rms(h):
        return h / np.sqrt(reference.mean_square(h) + 1e-30)[:, None]

    def settle(labels):
        state = [X.astype("float64")]
        for kernel in up:
            state.append(np.maximum(rms(state[-1]) @ kernel, 0))
        for _ in range(8):
            seen = [*map(rms, state), model.label_scale * np.eye(3)[labels]]
            drives = [seen[i] @ up[i] + seen[i + 2] @ down[i] for i in range(3)]
            state[1:] = [
                0.3 * h + 0.7 * np.maximum(z, 0) for h, z in zip(state[1:], drives, strict=True)
            ]
            yield seen, drives, state[1:]

    scored = [reference.mean_square(h) for _, _, state in list(settle(Y))[2:5] for h in state]
    assert_same(
        [model.predict_goodness(X)[range(96), :, Y]],
        [np.reshape(scored, (3, 3, 96)).mean(axis=0).T],
        1e-5,
    )
    expected_up, expected_down = values(ups), values(downs)
    for positive, negative in zip(settle(Y), settle((Y + 1) % 3), strict=True):
        for i in range(3):
            lead = reference.mean_square(positive[2][i]) - reference.mean_square(negative[2][i])
            for sign, (seen, drives, state) in ((-1, positive), (1, negative)):
                slope = sign * 10 / (1 + np.exp(10 * lead))[:, None] / 8
                error = slope * 2 * state[i] / state[i].size * 0.7 * (drives[i] > 0)
                expected_up[i] -= seen[i].T @ error
                expected_down[i] -= seen[i + 2].T @ error
    model.train_on_batch(X, Y)
    assert differ(values(downs), down)
    assert_same(values(ups + downs), expected_up + expected_down, 1e-4)


@pytest.mark.parametrize(
    "make",
    [
        lambda: classifier(
            lambda: dense(8, 8, peer_normalization=0.1),
            readout=True,
            negatives=ff.negatives.HardNegatives("readout"),
        ),
        lambda: encoder(negatives=ff.fakes.ShuffledFeatures(0.1), schedule=ff.Layerwise(1)),
        lambda: recurrent(steps=3, scored_steps=[2], damping=0.5),
    ],
    ids=["readout", "encoder", "recurrent"],
)
def test_training_goes_on_exactly_after_saving(make, tmp_path):
    model = make()
    fit(model, X, Y)
    loaded = reload(model, tmp_path)
    assert fit(loaded, X, Y) == fit(model, X, Y)
    assert_same([loaded.predict(X, verbose=0)], [model.predict(X, verbose=0)])


@pytest.mark.parametrize(
    ("action", "message"),
    [
        (lambda: fit(encoder(negatives="given"), X), "as `y`"),
        (lambda: fit(encoder(negatives="hybrid"), X), "Hybrids need images"),
        (lambda: encoder().compile(metrics=["accuracy"]), "no metrics"),
        (lambda: recurrent(steps=4), "from 1 to steps=4"),
        (
            lambda: recurrent(lambda: [*dense(4), keras.layers.Dropout(0.1), *dense(4)]),
            "before them",
        ),
    ],
)
def test_bad_set_ups(action, message):
    with pytest.raises(ValueError, match=message):
        action()
