"""Centred convolutions, and the label as a gain in every layer."""

import keras
import numpy as np
import pytest
import reference
from helpers import accuracy, assert_same, fit, reload, to_numpy, values
from scipy.special import softmax

import keras_ff as ff
from keras_ff.layers import FFConv2D, FFDense

RNG = np.random.default_rng(0)
X, Y = RNG.normal(size=(6, 5, 6, 2)).astype("float32"), np.arange(6) % 3


def gained(layers, shape=(5, 6, 2), classes=3, compiling=(), **options):
    keras.utils.set_random_seed(0)
    model = ff.FFClassifier([keras.Input(shape), *layers], classes, **options)
    model.compile(*compiling)
    return model


def passes(weights, x, measure=lambda h: np.mean(h**2, axis=1)):
    """`(layers, samples, labels)` goodness, from a pass for each label through 1×1 convolutions."""
    found = []
    for index, (kernel, bias, embedding) in enumerate(weights):
        if index:
            x = x - 0.8 * x.mean(axis=(1, 2), keepdims=True)
            x = x / np.sqrt(np.mean(x**2, axis=(1, 2, 3), keepdims=True))
        x = np.maximum(x @ kernel[0, 0] + bias, 0)
        rows, columns = (np.arange(side) * 4 // side for side in x.shape[1:3])
        gains = np.maximum(1 + 2 * embedding, 0)[:, rows][:, :, columns]
        found.append(np.stack([measure((x * g).reshape(len(x), -1)) for g in gains], axis=1))
    return np.array(found)


def with_known_weights(goodness="mean_of_squares", **options):
    layers = [
        FFConv2D(3, 1, normalization=None, goodness=goodness),
        FFConv2D(2, 1, goodness=goodness),
    ]
    compiling = keras.optimizers.SGD(1.0), ff.losses.Symmetric(2.0)
    model = gained(layers, compiling=compiling, label_scale=2.0, **options)
    rng = np.random.default_rng(1)
    for variable in model.trainable_weights:
        variable.assign(rng.normal(0.2, 0.5, variable.shape))
    return model, [[w.astype("float64") for w in values(own)] for own in model.block_variables]


@pytest.mark.parametrize("mode", ["none", "previous", "all"])
@pytest.mark.parametrize("negatives", ["random", "hard"])
def test_the_update_is_local_and_matches_a_pass_for_each_label(mode, negatives):
    model, weights = with_known_weights(collaboration=mode, negatives=negatives)
    goodness = passes(weights, X)
    gamma, true = reference.gamma(goodness, mode), np.eye(3)[Y]
    beliefs = 2 * (goodness + gamma) * (negatives == "hard")
    chances = softmax(np.where(true, -np.inf, beliefs), axis=2)

    def loss(layer):
        total = (passes(weights, X) + gamma)[layer]
        pairs = np.logaddexp(0, 2 * (total - total[range(6), Y][:, None]))
        return (chances[layer] * pairs).sum(axis=1).mean()

    expected = [w - reference.slope(loss, i, w) for i, own in enumerate(weights) for w in own]
    model.train_on_batch(X, Y)
    assert_same([w for own in model.block_variables for w in values(own)], expected, 1e-4)


@pytest.mark.parametrize(
    ("name", "measure"),
    [
        ("sum_of_squares", lambda h: np.sum(h**2, axis=1)),
        ("mean_of_absolutes", lambda h: np.mean(abs(h), axis=1)),
        ("sum_of_absolutes", lambda h: np.sum(abs(h), axis=1)),
    ],
)
def test_each_goodness_is_that_of_the_gained_activities_at_any_size(name, measure):
    model, weights = with_known_weights(name)
    for x in (X, X[:, :3, :2], np.tile(X, (1, 2, 3, 1))):
        expected = passes(weights, x, measure).transpose(1, 0, 2)
        assert_same([model.predict_goodness(x)], [expected], 1e-4)


@pytest.mark.parametrize("loss", ["auto", "threshold", "entropy"])
def test_digits_are_learned_under_defaults_and_saved(loss, tmp_path):
    data = ff.datasets.load("digits")
    layers = [
        FFConv2D(16, 3, padding="same"),
        keras.layers.MaxPool2D(),
        FFConv2D(32, 3),
        FFDense(32),
    ]
    model = gained(layers, (8, 8), 10, ("auto", loss))
    fit(model, data.x_train, data.y_train, epochs=5, batch_size=32)
    assert accuracy(model, data.x_test, data.y_test) > 0.9
    loaded = reload(model, tmp_path)
    assert fit(loaded, data.x_test, data.y_test) == fit(model, data.x_test, data.y_test)


def test_a_single_pixel_and_a_plain_colour_survive_centring():
    layer = FFConv2D(
        2, 1, activation=None, kernel_initializer=keras.initializers.Constant([[[[1, 0], [0, 1]]]])
    )
    for side in (1, 4):
        found = to_numpy(layer(np.tile(np.float32([1, 7]), (1, side, side, 1))))
        assert found[0, 0, 0] == pytest.approx([0.2, 1.4], rel=1e-5)


def test_the_label_stays_an_input_where_gains_cannot_serve():
    def way(layer, **options):
        return gained([layer], **options).get_config()["label_as"]

    assert way(FFConv2D(2, 1)) == way(FFDense(2), label_as="gain") == "gain"
    assert way(FFDense(2)) == way(FFConv2D(2, 1), readout=True) == "input"
    assert way(FFConv2D(2, 1), label_as="input") == "input"
    with pytest.raises(ValueError, match="label_as='input'"):
        way(FFConv2D(2, 1, goodness=lambda h: keras.ops.max(h, axis=1)), label_as="gain")


@pytest.mark.parametrize(("voters", "shares"), [(None, [1, 2, 3]), ([1, 2], [0, 3, 3])])
def test_later_convolutions_weigh_more_in_a_single_pass_unless_voters_are_chosen(voters, shares):
    model = ff.SinglePassClassifier([FFConv2D(4, 1) for _ in range(3)], 3, voters=voters)
    model.compile()
    fit(model, X, Y)
    logits = np.einsum("slc,l->sc", model.predict_goodness(X), shares) / 6
    assert_same([model.predict(X, verbose=0)], [softmax(logits, axis=1)], 1e-5)
