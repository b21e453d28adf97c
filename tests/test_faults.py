"""Training that is killed, or goes wrong, loses nothing and says so."""

import errno
import signal

import keras
import numpy as np
import pytest
from helpers import assert_same, blobs, classifier, dense, differ, fit, values

import keras_ff as ff

X, Y = blobs(64)


class Killed(BaseException):
    pass


class Kill(keras.callbacks.Callback):
    def __init__(self, batches):
        super().__init__()
        self.left = batches

    def on_train_batch_begin(self, batch, logs=None):
        self.left -= 1
        if self.left < 0:
            raise Killed


@pytest.mark.parametrize("schedule", ["joint", ff.Layerwise(2)], ids=["joint", "layerwise"])
def test_a_shuffled_run_resumes_to_the_weights_of_an_unbroken_one(schedule, tmp_path):
    def run(*callbacks):
        model = classifier(lambda: [keras.layers.Dropout(0.2), *dense(8, 8)], schedule=schedule)
        # A new process would not find the global generators where the last one left them.
        keras.utils.set_random_seed(len(callbacks))
        model.fit(X, Y, 16, epochs=4, verbose=0, callbacks=list(callbacks))
        return values(model.variables + model.optimizer.variables)

    # In the first epoch of the second phase, and then in the middle of that phase.
    for batches in (9, 6):
        with pytest.raises(Killed):
            run(keras.callbacks.BackupAndRestore(tmp_path), Kill(batches))
    assert_same(run(keras.callbacks.BackupAndRestore(tmp_path)), run())


def test_each_epoch_has_its_own_order_of_all_samples():
    seen = []

    class Spy(keras.layers.Layer):
        def compute_output_shape(self, shape):
            return shape

        def call(self, x):
            seen.append(keras.ops.convert_to_numpy(x)[:, 0].tolist())
            return x

    model = classifier(lambda: [Spy(), *dense(4)], features=1, compiling={"run_eagerly": True})
    model.fit(np.arange(16.0), Y[:16], epochs=2, verbose=0)
    assert seen[-2] != seen[-1]
    assert sorted(seen[-2]) == sorted(seen[-1]) == list(range(16))


def test_a_kill_while_weights_are_written_leaves_the_earlier_file(tmp_path, monkeypatch):
    model, path = classifier(), tmp_path / "backup.weights.h5"
    model.save_weights(path)
    saved = model.get_weights()
    fit(model, X, Y)
    assert differ(model.get_weights(), saved)

    def die(self, store):
        raise Killed

    with monkeypatch.context() as patch, pytest.raises(Killed):
        patch.setattr(ff.layers.FFDense, "save_own_variables", die)
        model.save_weights(path)
    fresh = classifier()
    fresh.load_weights(path)
    assert_same(fresh.get_weights(), saved)


@pytest.mark.parametrize("kind", [ff.FFClassifier, ff.SinglePassClassifier])
def test_a_dead_layer_is_reported_once(kind):
    dead = dense(8, bias_initializer=keras.initializers.Constant(-100), name="victim")
    model = kind([*dense(8), *dead], 3)
    model.compile()
    with pytest.warns(UserWarning, match="'victim' is dead") as caught:
        fit(model, X, Y, epochs=2)
    assert sum("is dead" in str(warning.message) for warning in caught) == 1


def test_evaluation_reports_a_streams_bad_samples():
    x = X.copy()
    x[[3, 40]] = np.nan
    stream = ((x[rows], Y[rows]) for rows in np.split(np.arange(64), 2))
    with pytest.warns(UserWarning, match="Evaluation left out 2 samples"):
        assert np.isfinite(classifier().evaluate(stream, steps=2, verbose=0))


def test_a_full_disk_leaves_the_earlier_file(tmp_path, monkeypatch):
    model, path = classifier(), tmp_path / "model.keras"
    model.save(path)
    good = path.read_bytes()

    def full(self, store):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(ff.layers.FFDense, "save_own_variables", full)
    with pytest.raises(OSError, match="No space"):
        model.save(path)
    assert [file.read_bytes() for file in tmp_path.iterdir()] == [good]
    with pytest.raises(ValueError, match=r"\.keras"):
        model.save(tmp_path / "model.h5")


def test_ctrl_c_in_the_middle_of_a_step_leaves_a_whole_model():
    class Interrupt(keras.callbacks.Callback):
        def on_train_batch_begin(self, batch, logs=None):
            step = self.model.train_function

            def interrupted(*arguments):
                result = step(*arguments)
                signal.raise_signal(signal.SIGINT)
                return result

            if batch == 1:
                self.model.train_function = interrupted

    model = classifier(lambda: dense(8))
    with pytest.raises(KeyboardInterrupt):
        fit(model, X, Y, batch_size=16, callbacks=[Interrupt()])
    assert model.steps_done.numpy() == 2
    assert signal.getsignal(signal.SIGINT) is signal.default_int_handler
    before = model.get_weights()
    fit(model, X, Y, batch_size=16)
    assert differ(model.get_weights(), before)
    assert all(np.isfinite(weight).all() for weight in model.get_weights())
