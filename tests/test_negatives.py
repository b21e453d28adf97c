import keras
import numpy as np
import pytest
from helpers import assert_same, blobs, classifier, dense, differ, fit, to_numpy, values

import keras_ff as ff

ZEROS = keras.ops.one_hot(np.zeros(6000, int), 3)


def draw(negatives, belief, seed):
    logits = keras.ops.convert_to_tensor(np.tile(np.float32(belief), (6000, 1)))
    return to_numpy(negatives.draw(ZEROS, lambda source: logits, seed))


@pytest.mark.parametrize(
    ("name", "belief", "shares"),
    [
        ("random", [9, 5, 0], [0, 0.5, 0.5]),
        ("hard", [9, np.log(3), 0], [0, 0.75, 0.25]),
        ("hard", [np.inf, 1000, -1000], [0, 1, 0]),
        ("hard", [0, -np.inf, np.nan], [0, 0, 1]),
    ],
)
def test_wrong_labels_follow_their_distribution(name, belief, shares):
    found = draw(ff.negatives.get(name), belief, keras.random.SeedGenerator(0))
    assert not found[:, 0].any()
    np.testing.assert_allclose(found.mean(axis=0), shares, atol=0.02)


def test_negatives_are_fresh_on_each_step_and_repeat_by_seed():
    x, y = blobs(32, classes=8)

    def losses(seed):
        frozen = {"optimizer": keras.optimizers.SGD(0.0)}
        model = classifier(classes=8, compiling=frozen, negatives="random", seed=seed)
        return fit(model, x, y, epochs=3)["loss"]

    first = losses(1)
    assert np.abs(np.diff(first)).min() > 1e-4
    assert first == losses(1) != losses(2)


@pytest.mark.parametrize("negatives", ["random", "hard"])
def test_the_true_label_is_never_a_negative_in_training(negatives):
    def tie(y_true, goodness):
        same = keras.ops.equal(goodness[:, 0], goodness[:, 1])
        return keras.ops.cast(same, "float32") + 0 * goodness[:, 0]

    model = classifier(lambda: dense(64), compiling={"loss": tie}, negatives=negatives)
    model.label_embedding.assign(np.outer([1, 2, 3], np.ones(64)))
    assert fit(model, blobs(300)[0], np.zeros(300), epochs=2)["loss"] == [0, 0]


@pytest.mark.parametrize(("minimize", "chosen", "spared"), [(False, 2, 1), (True, 1, 2)])
def test_hard_negatives_are_what_the_first_layer_believes(minimize, chosen, spared):
    # Between the two wrong labels' goodness and the margin, so that either gets a gradient.
    loss = ff.losses.Threshold(10.0)
    model = classifier(compiling={"loss": loss}, minimize_goodness=minimize, collaboration="none")
    model.label_embedding.assign(np.outer([1, 1, 20], np.ones(16)) / model.label_scale)
    before = values([model.label_embedding])[0]
    fit(model, blobs(32)[0], np.zeros(32))
    after = values([model.label_embedding])[0]
    assert_same([after[spared]], [before[spared]])
    assert differ([after[chosen]], [before[chosen]])
