"""SinglePassClassifier, and convolutions and other blocks in both classifiers."""

import inspect

import keras
import numpy as np
import pytest
import reference
from helpers import accuracy, assert_same, blobs, dense, differ, fit, reload, values
from keras import layers
from scipy.special import log_softmax
from scipy.stats import zscore

import keras_ff as ff
from keras_ff.layers import FFBlock, FFConv2D

X, Y = blobs(96)
HEADS = pytest.mark.parametrize("head", ["groups", "projection"])


def single_pass(stack, classes=3, shape=(6,), optimizer="auto", **options):
    model = ff.SinglePassClassifier([keras.Input(shape), *stack], classes, **options)
    model.compile(optimizer, metrics=["accuracy"])
    return model


def class_goodness(weights, head, x):
    """`(layers, samples, classes)`. Each layer has a kernel, a bias and perhaps a projection."""
    found = []
    for kernel, bias, *projection in weights:
        x = np.maximum(x / np.sqrt(reference.mean_square(x) + 1e-30)[:, None] @ kernel + bias, 0)
        if head == "groups":
            found.append(np.stack([reference.mean_square(h) for h in np.array_split(x, 3, 1)], 1))
        else:
            found.append(x @ projection[0] - (x @ projection[0]).min(axis=1, keepdims=True))
    return np.array(found)


@HEADS
@pytest.mark.parametrize("mode", ["none", "previous", "all"])
def test_the_update_is_local_and_matches_numpy(head, mode):
    """Widths of 8 and 7 do not divide among 3 classes."""
    model = single_pass(
        dense(8, 7, normalization="rms"),
        optimizer=keras.optimizers.SGD(1.0),
        head=head,
        collaboration=mode,
    )
    variables = [a.weights + b.weights for a, b in zip(model.ff_layers, model.heads, strict=True)]
    weights = [[w.astype("float64") for w in values(own)] for own in variables]
    goodness = class_goodness(weights, head, X)
    assert_same([model.predict_goodness(X)], [goodness.transpose(1, 0, 2)], 1e-5)
    gamma, scale = reference.gamma(goodness, mode), 4 if head == "groups" else 1

    def loss(layer):
        logits = scale * (class_goodness(weights, head, X) + gamma)[layer]
        return -log_softmax(logits, axis=1)[range(96), Y].mean()

    expected = [
        w - reference.slope(loss, layer, w) for layer, own in enumerate(weights) for w in own
    ]
    logs = model.train_on_batch(X, Y, return_dict=True)
    assert_same([value for own in variables for value in values(own)], expected, 2e-5)
    assert logs["accuracy"] == pytest.approx((goodness.sum(axis=0).argmax(axis=1) == Y).mean())


@HEADS
def test_it_learns_layer_by_layer_and_goes_on_after_saving(head, tmp_path):
    model = single_pass(
        [*dense(32), layers.Dropout(0.1), *dense(32)], head=head, schedule=ff.Layerwise(6)
    )
    fit(
        model,
        X,
        Y,
        epochs=7,
        callbacks=[ff.callbacks.EntropyPlot(X, Y), ff.callbacks.MomentumPlot()],
    )
    loaded, first = (
        reload(model, tmp_path),
        values(model.ff_layers[0].weights + model.heads[0].weights),
    )
    assert fit(loaded, X, Y, epochs=5) == fit(model, X, Y, epochs=5)
    assert_same(values(model.ff_layers[0].weights + model.heads[0].weights), first)
    assert accuracy(loaded, *blobs(seed=1)) > 0.95


def test_a_thousand_classes():
    x, y = blobs(5000, 32, 1000)
    model = single_pass(dense(64, 64), 1000, (32,))
    fit(model, x, y, epochs=4, batch_size=100)
    assert accuracy(model, *blobs(1000, 32, 1000, seed=1)) > 0.9
    with pytest.raises(ValueError, match="head='projection'"):
        single_pass(dense(64), 1000, head="groups")


def stripes(samples, seed):
    """Grey uint8 images with a short upright or level stroke somewhere."""
    rng = np.random.default_rng(seed)
    x, y = rng.integers(0, 60, (samples, 8, 8), "uint8"), np.arange(samples) % 2
    for image, label, (row, column) in zip(x, y, rng.integers(1, 4, (samples, 2)), strict=True):
        image[row : row + 1 + 3 * label, column : column + 4 - 3 * label] = 255
    return x, y


@pytest.mark.parametrize(
    "kind",
    [
        lambda *a: ff.FFClassifier(*a, label_as="input"),
        ff.SinglePassClassifier,
        lambda *a: ff.SinglePassClassifier(*a, head="groups"),
        lambda *a: ff.SinglePassClassifier(*a, head_filters=16),
    ],
    ids=["label input", "projection", "groups", "convolved"],
)
def test_convolutions_learn_locally_and_save(kind, tmp_path):
    def trained(last_filters):
        keras.utils.set_random_seed(0)
        stack = [
            FFConv2D(8, 3, padding="same"),
            layers.MaxPool2D(),
            layers.BatchNormalization(),
            layers.Dropout(0.1),
            FFConv2D(last_filters, 3),
        ]
        model = kind(stack, 2)
        model.compile()
        model.build((None, 8, 8))
        for weight in model.trainable_weights:
            weight.assign(np.random.default_rng(0).normal(0, 0.1, weight.shape))
        fit(model, *stripes(128, 0), epochs=15)
        return model

    model, (x, y) = trained(8), stripes(64, 1)
    assert accuracy(reload(model, tmp_path), x, y) > 0.95
    assert_same(trained(5).ff_layers[0].get_weights(), model.ff_layers[0].get_weights(), 1e-4)
    twin = ff.recipes.backprop_twin(model)
    before = twin.get_weights()
    fit(twin, x, y)
    assert differ(twin.get_weights(), before)


def test_ff_conv2d_takes_the_arguments_of_conv2d_in_their_order():
    ours, theirs = (
        list(inspect.signature(c.__init__).parameters) for c in (FFConv2D, layers.Conv2D)
    )
    assert ours[:-2] == theirs[: theirs.index("bias_constraint") + 1]


def attention():
    inputs = keras.Input((8, 2))
    hidden = layers.Conv1D(16, 2)(inputs)
    return keras.Model(inputs, hidden + layers.MultiHeadAttention(2, 8)(hidden, hidden))


@pytest.mark.parametrize(
    "block",
    [lambda: layers.Conv1D(16, 3), lambda: layers.GRU(16), attention],
    ids=["conv", "gru", "attention"],
)
def test_blocks_learn_which_way_a_point_circles(block):
    rng = np.random.default_rng(0)
    y = np.arange(256) % 2
    angles = rng.uniform(0, 7, (256, 1)) + np.outer(2 * y - 1, np.arange(8))
    x = np.stack([np.cos(angles), np.sin(angles)], axis=-1) + rng.normal(0, 0.1, (256, 8, 2))
    model = single_pass([FFBlock(block(), "relu")], 2, (8, 2))
    fit(model, x[:192], y[:192], epochs=15)
    assert accuracy(model, x[192:], y[192:]) > 0.95


def test_heads_only_trains_the_layers_without_gamma_and_the_vote_with_it():
    sgd, gamma = keras.optimizers.SGD, ff.Collaboration("all", heads_only=True)
    shielded, plain, raw = (
        single_pass(dense(8, 8, 8, 8), optimizer=sgd(1.0), collaboration=mode)
        for mode in (gamma, "none", "all")
    )
    for model, kernel in ((plain, "own_kernel"), (raw, "kernel")):
        for index, layer in enumerate(shielded.ff_layers):
            model.ff_layers[index].set_weights(layer.get_weights())
            model.heads[index].kernel.assign(getattr(shielded.heads[index], kernel).numpy())
    for model in (shielded, plain, raw):
        model.train_on_batch(X, Y)
    for index, layer in enumerate(shielded.ff_layers):
        assert_same(layer.get_weights(), plain.ff_layers[index].get_weights(), 1e-5)
        expected = [raw.heads[index].kernel, plain.heads[index].kernel]
        assert_same(shielded.heads[index].get_weights(), values(expected), 1e-5)
    with pytest.raises(ValueError, match="learned heads"):
        ff.FFClassifier(dense(4), 3, gamma)


def test_a_projection_reads_each_region_of_an_image():
    """Five rows make regions of three and two."""
    x = np.random.default_rng(0).normal(size=(4, 5, 4, 2)).astype("float32")
    model = single_pass([FFConv2D(3, 1)], shape=(5, 4, 2), regions=2)
    kernel, _, projection = values(model.ff_layers[0].weights + model.heads[0].weights)
    squares = np.maximum(x @ kernel[0, 0], 0) ** 2
    pooled = [squares[:, r : r + 3, c : c + 2].sum(axis=(1, 2)) / 6 for r in (0, 3) for c in (0, 2)]
    scores = zscore(np.hstack(pooled), axis=1) @ projection / 2
    assert_same([model.predict_goodness(x)[:, 0]], [scores - scores.min(1, keepdims=True)], 1e-3)


def test_heads_below_the_top_can_convolve_each_regions_largest_activities():
    x = np.random.default_rng(0).normal(size=(4, 4, 4, 2)).astype("float32")
    model = single_pass(
        [FFConv2D(3, 1), FFConv2D(3, 1)], shape=(4, 4, 2), regions=2, head_filters=5
    )
    assert [len(head.weights) for head in model.heads] == [3, 1]
    kernel, _, projection, filters, _ = values(model.ff_layers[0].weights + model.heads[0].weights)
    largest = np.maximum(x @ kernel[0, 0], 0).reshape(4, 2, 2, 2, 2, 3).max(axis=(2, 4))
    centred = largest - largest.mean(-1, keepdims=True)
    padded = np.pad(centred / np.sqrt(largest.var(-1)[..., None] + 1e-3), [(0,), (1,), (1,), (0,)])
    sums = sum(padded[:, r : r + 2, c : c + 2] @ filters[r, c] for r, c in np.ndindex(3, 3))
    scores = zscore(np.maximum(sums, 0).reshape(4, -1) ** 2, axis=1) @ projection / 2
    assert_same([model.predict_goodness(x)[:, 0]], [scores - scores.min(1, keepdims=True)], 1e-3)
    with pytest.raises(ValueError, match="head_filters"):
        single_pass(dense(8), head="groups", head_filters=5)


def test_label_smoothing_spreads_a_share_of_the_target():
    loss = ff.losses.GoodnessCrossentropy(2.0, label_smoothing=0.3)
    found = loss.from_config(loss.get_config())([[0, 1, 0]], [[1.0, 2.0, 4.0]])
    assert float(found) == pytest.approx(-log_softmax([2, 4, 8]) @ [0.1, 0.8, 0.1])
