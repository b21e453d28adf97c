"""Which layers learn when, and training that stops and goes on."""

import keras
import numpy as np
import pytest
from helpers import assert_same, blobs, classifier, dense, differ, fit, reload, values

import keras_ff as ff
from keras_ff import backend

X, Y = blobs(64)


class Snapshots(keras.callbacks.Callback):
    """Each layer's weights before training and after each epoch."""

    def on_train_begin(self, logs=None):
        self.epochs = []
        self.on_epoch_end(None)

    def on_epoch_end(self, epoch, logs=None):
        layers = [self.model.standardizer, *self.model.chain]
        self.epochs.append([layer.get_weights() for layer in layers])


def test_layerwise_changes_one_layer_at_a_time_even_under_weight_decay():
    model = classifier(
        lambda: [*dense(16), keras.layers.BatchNormalization(), *dense(12, 8)],
        compiling={"optimizer": keras.optimizers.AdamW(0.01, weight_decay=0.5)},
        schedule=ff.Layerwise(2),
    )
    fit(model, X, Y, epochs=7, callbacks=[seen := Snapshots()])
    changed = [
        [index for index, pair in enumerate(zip(*epochs, strict=True)) if differ(*pair)]
        for epochs in zip(seen.epochs, seen.epochs[1:], strict=False)
    ]
    # The layers are the standardizer, FF, batch normalisation, FF and FF.
    assert changed == [[0, 1]] * 2 + [[2, 3]] * 2 + [[4]] * 3


def test_a_late_layer_starts_with_a_first_adam_step():
    adam = keras.optimizers.Adam(0.01)
    model = classifier(compiling={"optimizer": adam}, schedule=ff.Layerwise(20))
    fit(model, X, Y, epochs=20, batch_size=64)
    before = values([model.ff_layers[1].kernel])[0]
    fit(model, X, Y, batch_size=64)
    moved = np.abs(values([model.ff_layers[1].kernel])[0] - before)
    assert moved.max() == pytest.approx(0.01, rel=1e-2)
    assert int(model.optimizer.iterations.numpy()) == 1


def test_only_started_layers_vote():
    model = classifier(schedule=ff.Layerwise(1), voters=[1, 2])
    for voters in ([0], [1], [1, 2]):
        fit(model, X, Y)
        total = model.predict_goodness(X)[:, voters].sum(axis=1)
        odds = np.exp(float(model.vote_scale.numpy()) * (total - total.max(1, keepdims=True)))
        assert_same([model.predict(X, verbose=0)], [odds / odds.sum(1, keepdims=True)], 1e-4)


def test_one_optimizer_step_serves_all_layers():
    model = classifier(compiling={"optimizer": "adam"})
    before = values(model.trainable_weights)
    fit(model, X, Y, epochs=2, batch_size=16)
    assert int(model.optimizer.iterations.numpy()) == 8
    for old, new in zip(before, values(model.trainable_weights), strict=True):
        assert differ([old], [new])


def test_a_learning_rate_of_zero_freezes_all():
    model = classifier()
    before = values(model.trainable_weights)
    fit(model, X, Y, callbacks=[keras.callbacks.LearningRateScheduler(lambda _: 0.0)])
    assert_same(values(model.trainable_weights), before)


def test_a_schedule_counts_steps_and_not_layers():
    rate = keras.optimizers.schedules.PiecewiseConstantDecay([1], [0.1, 0.0])
    model = classifier(compiling={"optimizer": keras.optimizers.SGD(rate)})
    fit(model, X, Y, epochs=3, batch_size=64, callbacks=[seen := Snapshots()])
    last = [layers[-1] for layers in seen.epochs]
    assert [differ(*last[i : i + 2]) for i in range(3)] == [True, True, False]


def test_a_frozen_layer_stays_as_it_is():
    model = classifier()
    fit(model, X, Y)
    model.ff_layers[0].trainable = False
    model.compile("adamw")
    frozen = [model.label_embedding, *model.ff_layers[0].weights, *model.standardizer.weights]
    before, others = values(frozen), model.ff_layers[1].get_weights()
    fit(model, X + 1, Y)
    assert_same(values(frozen), before)
    assert differ(model.ff_layers[1].get_weights(), others)


def with_dropout(schedule, metrics=("accuracy",)):
    return classifier(
        lambda: [*dense(16), keras.layers.Dropout(0.3), *dense(12, 8)],
        classes=5,
        schedule=schedule,
        compiling={"metrics": list(metrics) or None},
    )


SCHEDULES = pytest.mark.parametrize("schedule", ["joint", ff.Layerwise(1), ff.Layerwise(3)])


@SCHEDULES
def test_two_epochs_saved_and_two_more_equal_four(schedule, tmp_path):
    straight, broken = with_dropout(schedule), with_dropout(schedule)
    fit(straight, X, Y, epochs=4)
    fit(broken, X, Y, epochs=2)
    keras.utils.set_random_seed(5)
    resumed = reload(broken, tmp_path)
    fit(resumed, X, Y, epochs=2)
    assert_same(resumed.get_weights(), straight.get_weights())


@pytest.mark.parametrize("schedule", ["joint", ff.Layerwise(1)])
def test_backup_and_restore_resumes_to_the_same_weights(schedule, tmp_path):
    class Crash(keras.callbacks.Callback):
        def on_epoch_begin(self, epoch, logs=None):
            if epoch == 2:
                raise InterruptedError

    straight, resumed = with_dropout(schedule), with_dropout(schedule)
    fit(straight, X, Y, epochs=3)
    backup = keras.callbacks.BackupAndRestore(str(tmp_path / "backup"))
    with pytest.raises(InterruptedError):
        fit(with_dropout(schedule), X, Y, epochs=3, callbacks=[backup, Crash()])
    fit(resumed, X, Y, epochs=3, callbacks=[backup])
    assert_same(resumed.get_weights(), straight.get_weights())


def test_validation_and_metrics_leave_training_unchanged():
    watched, alone = with_dropout("joint"), with_dropout("joint", metrics=())
    fit(watched, X, Y, epochs=2, validation_data=(X, Y))
    fit(alone, X, Y, epochs=2)
    assert_same(watched.get_weights(), alone.get_weights(), 1e-5)


def test_each_layer_starts_at_the_compiled_rate_and_alone_has_slots():
    model = classifier(lambda: dense(8, 7), schedule=ff.Layerwise(3))
    plateau = keras.callbacks.ReduceLROnPlateau("loss", 1e-3, patience=0, min_delta=10)
    fit(model, X, Y, epochs=4, callbacks=[plateau])
    rates = model.history.history["learning_rate"]
    assert rates[2] < 1e-4 < rates[3] == pytest.approx(0.01)
    assert {tuple(slot.shape) for slot in model.optimizer.variables} == {(), (8, 7), (7,)}


def test_layerwise_with_averaged_weights_that_are_swapped():
    adam = keras.optimizers.Adam(0.02, use_ema=True, ema_momentum=0.5)
    model = classifier(
        lambda: dense(16, 16), compiling={"optimizer": adam}, schedule=ff.Layerwise(5)
    )
    swap = keras.callbacks.SwapEMAWeights(swap_on_epoch=True)
    fit(model, X, Y, epochs=10, batch_size=8, callbacks=[swap, seen := Snapshots()])
    # The first layer keeps its average, which the callback showed after its last epoch.
    assert_same(model.ff_layers[0].get_weights(), seen.epochs[5][1], 1e-5)
    assert (model.predict_goodness(X).argmax(axis=2) == Y[:, None]).mean(axis=0).min() > 0.8


class Steady(keras.optimizers.schedules.LearningRateSchedule):
    def __call__(self, step):
        return 0.01


@pytest.mark.parametrize("rate", [Steady(), lambda: 0.01], ids=["class", "lambda"])
def test_layerwise_takes_any_rate_and_keeps_what_is_spared_from_decay(rate):
    adam = keras.optimizers.AdamW(rate, weight_decay=50.0)
    adam.exclude_from_weight_decay(var_names=["kernel"])
    model = classifier(lambda: dense(8, 8), compiling={"optimizer": adam}, schedule=ff.Layerwise(1))
    before = values([model.ff_layers[1].kernel])[0]
    fit(model, X, Y, epochs=2, batch_size=64)
    assert np.abs(model.ff_layers[1].kernel.numpy() - before).max() == pytest.approx(0.01, rel=0.01)


@pytest.mark.parametrize(
    "make",
    [
        lambda: keras.optimizers.Nadam(keras.optimizers.schedules.CosineDecay(0.01, 8), clipnorm=1),
        lambda: keras.optimizers.AdamW(0.01, 0.3, gradient_accumulation_steps=2),
        lambda: keras.optimizers.SGD(
            0.1, use_ema=True, ema_momentum=0.5, ema_overwrite_frequency=3
        ),
    ],
    ids=["shared state", "accumulation", "averages"],
)
def test_updates_by_block_equal_one_step_on_all(make, monkeypatch):
    def weights():
        model = classifier(lambda: dense(8, 8), compiling={"optimizer": make()})
        fit(model, X, Y, batch_size=16)
        return values(model.trainable_weights)

    by_block = weights()
    # An optimizer that seems to wrap another gets all blocks' gradients at once, as in Keras.
    monkeypatch.setattr(backend.optimizers, "parts", lambda optimizer: [optimizer] * 2)
    assert_same(by_block, weights(), 1e-5)
