"""Blocks are ordinary Keras layers: token ids, masks, lengths, causality and several inputs."""

import keras
import numpy as np
import pytest
from helpers import accuracy, assert_same, blobs, dense, differ, fit, reload, to_numpy
from keras import layers

import keras_ff as ff
from keras_ff.layers import FFBlock

RNG = np.random.default_rng(0)
Y = np.arange(600) % 3
# A class's own words are its every third, so that close ids belong to different classes.
IDS = 300 + 3 * RNG.integers(0, 20, (600, 20)) + Y[:, None]
PADDED = IDS * (np.arange(20) < RNG.integers(4, 13, (600, 1)))


def trained(stack, x, y=Y, kind=ff.SinglePassClassifier, epochs=3, **options):
    model = kind(stack, 3, **options)
    model.compile(metrics=["accuracy"])
    fit(model, x, y, epochs=epochs)
    return model


@pytest.mark.parametrize(("dtype", "ids"), [("float32", IDS), ("mixed_bfloat16", IDS * 1.0)])
def test_token_ids_reach_an_embedding_as_they_are(dtype, ids):
    inner = keras.Sequential([layers.Embedding(500, 16, dtype=dtype)])
    inner.dtype_policy = dtype
    model = trained([FFBlock(inner, dtype=dtype)], ids[:450], Y[:450], epochs=8)
    assert accuracy(model, ids[450:], Y[450:]) > 0.97


def attention(causal=False):
    inputs = keras.Input((None, 8))
    mixed = layers.MultiHeadAttention(2, 4)(inputs, inputs, use_causal_mask=causal)
    return keras.Model(inputs, layers.Add()([inputs, mixed]))


@pytest.mark.parametrize(
    ("kind", "plain", "later"),
    [
        (ff.SinglePassClassifier, False, lambda: layers.GRU(8)),
        (ff.SinglePassClassifier, True, attention),
        (ff.FFClassifier, False, attention),
    ],
    ids=["recurrent", "plain embedding", "label input"],
)
def test_padding_reaches_nothing_and_other_lengths_work(kind, plain, later, tmp_path):
    embedding = layers.Embedding(500, 8, mask_zero=True, trainable=not plain)
    first = embedding if plain else FFBlock(embedding, "relu")
    model = trained([first, FFBlock(later(), "relu", peer_normalization=0.1)], PADDED, kind=kind)
    expected = model.predict_goodness(PADDED[:32])
    table = embedding.get_weights()[0]
    embedding.set_weights([np.r_[np.full((1, 8), 50), table[1:]]])
    loaded = reload(model, tmp_path)
    assert_same([loaded.predict_goodness(PADDED[:32, :n]) for n in (20, 12)], [expected] * 2, 1e-4)


def test_a_dense_layer_still_refuses_another_length():
    model = ff.SinglePassClassifier([keras.Input((20, 2)), *dense(4)], 3)
    for length in (1, 12):
        with pytest.raises(ValueError, match=r"shape \(20, 2\)"):
            model.predict(np.ones((2, length, 2)))


def test_a_later_token_does_not_move_an_earlier_one():
    stack = [layers.Conv1D(8, 2, padding="causal"), attention(causal=True)]
    model = ff.FFEncoder([keras.Input((5, 3)), *(FFBlock(a, "relu") for a in stack)])
    x = RNG.normal(size=(2, 5, 3)).astype("float32")
    x[1, :4] = x[0, :4]
    for layer in model.ff_layers:
        x = to_numpy(layer(x))
        assert_same([x[0, :4]], [x[1, :4]], 1e-6)
        assert differ([x[0, 4]], [x[1, 4]])


def two_branches():
    inputs = {
        "words": keras.Input((20,), dtype="int32", name="words"),
        "size": keras.Input((1,), name="size"),
    }
    words = layers.GlobalAveragePooling1D()(layers.Embedding(500, 16)(inputs["words"]))
    return keras.Model(inputs, layers.Dense(16)(layers.Concatenate()([words, inputs["size"]])))


def test_a_dict_of_inputs_trains_and_saves(tmp_path):
    x = {"words": IDS, "size": RNG.normal(size=600)}
    model = trained([FFBlock(two_branches(), "relu"), *dense(8)], x, kind=ff.FFClassifier, epochs=5)
    assert accuracy(reload(model, tmp_path), {**x, "unused": Y}, Y) > 0.97
    with pytest.raises(ValueError, match="named"):
        model.predict({"words": IDS})


def test_a_dict_of_columns_is_a_table():
    x, y = blobs()
    models = []
    for form in (x, {"a": x[:, 0], "b": x[:, 1:]}):
        keras.utils.set_random_seed(0)
        models.append(trained(dense(8), form, y).get_weights())
    assert_same(*models, 1e-4)


def test_strings_before_text_vectorization(tmp_path):
    texts = np.array([" ".join(f"é{word}" for word in row[row > 0]) for row in PADDED])
    words = layers.TextVectorization(output_sequence_length=12)
    words.adapt(texts)
    model = trained([words, FFBlock(layers.Embedding(100, 16, mask_zero=True))], texts, epochs=6)
    assert accuracy(reload(model, tmp_path), texts.tolist(), Y) > 0.97


class Doubled(ff.layers.FFDense):
    def call(self, inputs, training=False):
        return 2 * super().call(inputs, training)


@pytest.mark.parametrize("position", [0, 1])
def test_a_subclass_with_its_own_call_is_used(position):
    def goodness(kind):
        keras.utils.set_random_seed(0)
        stack = [(kind if i == position else ff.layers.FFDense)(8) for i in range(2)]
        return ff.FFClassifier(stack, 3).predict_goodness(blobs()[0])[:, position]

    assert_same([goodness(Doubled)], [4 * goodness(ff.layers.FFDense)], 1e-5)


def test_the_summary_has_every_weight_in_the_order_of_running():
    stack = [keras.Input((6,)), layers.Dropout(0.1, name="noise"), *dense(4, name="first")]
    model, lines = ff.FFClassifier([*stack, *dense(5, name="second")], 3, readout=True), []
    model.summary(print_fn=lambda text, **_: lines.append(text), line_length=100)
    names = "noise", "standardizer", "first", "label_embedding", "second", "readout"
    places = [lines[0].index(name) for name in names]
    assert places == sorted(places)
    assert f"Trainable params: {6 * 4 + 4 + 3 * 4 + 4 * 5 + 5 + 5 * 3 + 3} " in lines[0]
