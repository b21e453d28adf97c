"""Ordinary Keras habits that must give a right result or a clear error."""

import pickle

import keras
import numpy as np
import pytest
from helpers import assert_same, blobs, classifier, dense, fit, reload
from keras import layers

import keras_ff as ff

X, Y = blobs(64)
IMAGES = np.random.default_rng(0).normal(size=(16, 4, 4, 1))
SPARSE = "sparse_categorical_crossentropy"


def mlp(*end):
    hidden = [layers.Dense(8, "relu") for _ in range(2)]
    return keras.Sequential([keras.Input((6,)), *hidden, *end])


def local_of(model, loss, blocks=2, rate=0.03, **options):
    local = ff.localize(model, blocks, **options)
    local.compile(keras.optimizers.Adam(rate), loss)
    return local


def predict(model, x=X):
    return model.predict(x, verbose=0)


def flipping():
    stack = [layers.RandomFlip(), layers.Conv2D(2, 3), layers.Flatten(), layers.Dense(4)]
    return keras.Sequential([keras.Input((4, 4, 1)), *stack, layers.Dense(1)])


def losses_vary(local, x):
    """Whether two epochs of one batch differ, where no weight moves."""
    first, second = fit(local, x, Y[: len(x)], batch_size=len(x), epochs=2)["loss"]
    return first != pytest.approx(second)


# Keras 3.13 notes each layer's default for `training` in the graph, as if the user had passed it.
def test_dropout_is_on_in_training():
    assert losses_vary(local_of(mlp(layers.Dropout(0.5), layers.Dense(1)), "mse", rate=0.0), X)


def test_augmentation_is_off_in_prediction():
    model = flipping()
    assert_same([predict(ff.localize(model, 1), IMAGES)], [predict(model, IMAGES)], 1e-5)


def test_a_backbone_called_with_training_false_stays_so():
    inputs, norm = keras.Input((6,)), layers.BatchNormalization()
    backbone = keras.Sequential([keras.Input((6,)), layers.Dense(4), norm, layers.Dropout(0.5)])
    model = keras.Model(inputs, layers.Dense(1)(backbone(inputs, training=False)))
    assert not losses_vary(local_of(model, "mse", rate=0.0), X)
    assert not norm.moving_mean.numpy().any()


def test_augmentation_goes_on_after_the_first_block_has_learned():
    local = local_of(flipping(), "mse", rate=0.0, schedule=ff.Layerwise(1))
    fit(local, IMAGES, Y[:16])
    assert losses_vary(local, IMAGES)


@pytest.mark.parametrize("way", ["file", "pickle"])
def test_a_local_sequential_model_comes_back(way, tmp_path):
    local = local_of(mlp(layers.Dense(3, "softmax")), SPARSE)
    fit(local, X, Y)
    loaded = reload(local, tmp_path) if way == "file" else pickle.loads(pickle.dumps(local))
    assert_same([predict(loaded)], [predict(local)])


def test_an_iterator_loses_no_batch():
    model = classifier(lambda: dense(8))
    assert_same([predict(model, iter([(X[:32],), (X[32:],)]))], [predict(model)], 1e-5)


def test_set_weights_gives_the_same_predictions_under_a_named_loss():
    trained = classifier(lambda: dense(8, 8), compiling={"loss": "threshold"})
    fit(trained, X, Y)
    copy = ff.FFClassifier([keras.Input((6,)), *dense(8, 8)], 3)
    copy.set_weights(trained.get_weights())
    assert_same([predict(copy)], [predict(trained)], 1e-6)


def test_targets_of_no_weight_do_not_count():
    def outcome(marker):
        keras.utils.set_random_seed(0)
        local, known = local_of(mlp(layers.Dense(1)), "mse"), np.arange(64) > 3
        fit(local, X, np.where(known, X[:, 0], marker), sample_weight=known * 1.0)
        return [predict(local)]

    assert_same(outcome(-9999), outcome(0), 1e-5)


@pytest.mark.parametrize("activation", ["exponential", "softplus"])
def test_counts_under_the_poisson_loss(activation):
    local = local_of(mlp(layers.Dense(1, activation)), "poisson")
    assert np.isfinite(fit(local, X, np.random.default_rng(0).poisson(0.5, 64))["loss"]).all()
    assert predict(local).min() > 0


def test_lora_that_is_enabled_after_localize_learns():
    model = mlp(layers.Dense(3, "softmax"))
    local = ff.localize(model, 2)
    model.layers[0].enable_lora(2)
    local.compile("adam", SPARSE)
    fit(local, X, Y)
    assert model.layers[0].lora_kernel_b.numpy().any()


def test_the_untrained_head_of_a_block_that_was_frozen_later_cannot_vote():
    model = mlp(layers.Dense(1))
    local = ff.localize(model, 3)
    model.layers[0].trainable = False
    local.compile("adam", "mse")
    with pytest.raises(ValueError, match=r"block_1.*frozen.*localize"):
        fit(local, X, Y)


@pytest.mark.parametrize(("mode", "voters"), [("previous", [1, 2]), ("all", [0, 1])])
def test_voters_that_add_up_to_a_part_of_the_target_are_refused(mode, voters):
    with pytest.raises(ValueError, match="voters"):
        ff.localize(mlp(layers.Dense(1)), 3, collaboration=mode, voters=voters)


def test_class_weight_for_pixels_is_refused():
    stack = [layers.Conv2D(2, 1), layers.Conv2D(1, 1, activation="sigmoid")]
    local = local_of(keras.Sequential([keras.Input((4, 4, 1)), *stack]), "binary_crossentropy")
    with pytest.raises(ValueError, match="sample_weight"):
        fit(local, IMAGES, IMAGES > 0, class_weight={0: 1, 1: 5})


def test_class_weight_under_a_loss_of_the_users_own():
    def loss(y, probabilities):
        return keras.losses.sparse_categorical_crossentropy(y, probabilities)

    local = local_of(mlp(layers.Dense(3, "softmax")), loss, rate=0.0)
    expected = fit(local, X, Y, sample_weight=Y + 1)["loss"]
    assert fit(local, X, Y, class_weight={0: 1, 1: 2, 2: 3})["loss"] == pytest.approx(expected)


# Both warnings come from Keras's own `BinaryIoU`.
@pytest.mark.filterwarnings("ignore:You are passing weight as `float`")
@pytest.mark.filterwarnings("ignore:Explicitly requested dtype int64 requested in asarray")
def test_a_loss_and_a_metric_of_the_whole_batch_are_those_of_keras():
    x = np.random.default_rng(0).normal(size=(8, 4))
    model = keras.Sequential([keras.Input((4,)), keras.layers.Dense(3, "sigmoid")])
    found = []
    for each in (model, ff.localize(model)):
        each.compile("sgd", keras.losses.Dice("sum"), metrics=[keras.metrics.BinaryIoU()])
        found.append(each.evaluate(x, (x[:, :3] > 0) * 1.0, verbose=0))
    np.testing.assert_allclose(*found, rtol=1e-5)
