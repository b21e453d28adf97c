"""TensorBoard's logs and the pictures: where they go, and what happens when they cannot."""

import io
import shutil
import threading

import keras
import numpy as np
import pytest
import tensorflow as tf
from helpers import blobs, classifier, dense, fit, reload
from PIL import Image
from watching import at_step, fit_losses, fixed_model, interrupt, logged, read

import keras_ff as ff
from keras_ff.callbacks import EWAPlot, event_file


def test_urls_are_written_where_they_say(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    plot = EWAPlot(path="ram://urls/loss.png", log_dir="ram://urls/logs")
    fit_losses(fixed_model(), [1, 3], plot)
    assert logged("ram://urls/logs") == [(1, 1), (2, 3)]
    assert tf.io.gfile.GFile("ram://urls/loss.png", "rb").read(4) == b"\x89PNG"
    assert not any(tmp_path.iterdir())


@pytest.mark.parametrize("argument", ["log_dir", "path"])
@pytest.mark.parametrize("folder", ["file", "unknown://folder"])
def test_a_place_that_cannot_be_written_warns_once(argument, folder, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "file").write_text("in the way")
    plot = EWAPlot(**{argument: f"{folder}/a.png"})
    with pytest.warns(UserWarning, match="cannot be written") as caught:
        assert fit_losses(fixed_model(), [1, 3], plot, epochs=2)["loss"] == [2, 2]
    assert sum("cannot be written" in str(warning.message) for warning in caught) == 1


@pytest.mark.parametrize("method", ["write", "flush", "close"])
def test_a_disk_that_fills_up_during_training(method, tmp_path, monkeypatch):
    def full(*_):
        raise tf.errors.ResourceExhaustedError(None, None, "No space left on device")

    fill = at_step(1, lambda: monkeypatch.setattr(tf.io.TFRecordWriter, method, full))
    with pytest.warns(UserWarning, match="No space left"):
        assert fit_losses(fixed_model(), [1, 3], fill, EWAPlot(log_dir=tmp_path))["loss"] == [2]


def test_a_disk_that_never_answers(tmp_path, monkeypatch):
    answer = threading.Event()
    monkeypatch.setattr(tf.io.TFRecordWriter, "flush", lambda _: answer.wait())
    monkeypatch.setattr(event_file, "_SECONDS_TO_CLOSE", 0.01)
    with pytest.warns(UserWarning, match="has not answered"):
        assert fit_losses(fixed_model(), [1, 3], EWAPlot(log_dir=tmp_path))["loss"] == [2]
    answer.set()


def test_a_folder_that_is_removed_during_training_is_made_again(tmp_path):
    folder = tmp_path / "run"
    remove = at_step(1, lambda: shutil.rmtree(folder, ignore_errors=True))
    plot = EWAPlot(path=folder / "loss.png", log_dir=folder)
    fit_losses(fixed_model(), [1, 3], plot, remove)
    assert logged(folder)[-1] == (2, 3)
    assert (folder / "loss.png").exists()


def test_each_model_has_a_run_of_its_own_and_goes_on_in_it(tmp_path):
    first, second = fixed_model(), fixed_model()
    second.set_weights(first.get_weights())
    for model, loss in [(first, 1), (second, 2), (first, 3), (second, 4)]:
        fit_losses(model, [loss], EWAPlot(log_dir=tmp_path))
    assert logged(tmp_path) == [(1, 1), (2, 3)]
    assert logged(tmp_path / "run_2") == [(1, 2), (2, 4)]


def test_a_checkpoint_goes_on_in_its_run_and_an_older_one_branches_off(tmp_path):
    logs, path = tmp_path / "logs", tmp_path / "model.keras"
    saving = keras.callbacks.ModelCheckpoint(path)
    crash = keras.callbacks.LambdaCallback(
        on_train_batch_begin=lambda batch, logs: interrupt() if batch and path.exists() else None
    )
    with pytest.raises(KeyboardInterrupt):
        fit_losses(fixed_model(), [1, 2], plot := EWAPlot(log_dir=logs), saving, crash, epochs=2)
    plot.finish()
    for loss in (3, 4):
        fit_losses(keras.models.load_model(path), [loss], EWAPlot(log_dir=logs))
    assert logged(logs) == [(1, 1), (2, 2), (3, 3)]
    assert logged(logs / "run_2") == [(3, 4)]


def test_logging_goes_on_after_an_interrupt_and_an_emptied_folder(tmp_path):
    model, stopped = fixed_model(), EWAPlot(log_dir=tmp_path)
    with pytest.raises(KeyboardInterrupt):
        fit_losses(model, [1, 9], stopped, at_step(1, interrupt))
    shutil.rmtree(tmp_path, ignore_errors=True)
    fit_losses(model, [2], EWAPlot(log_dir=tmp_path))
    assert logged(tmp_path)[-1] == (2, 2)


def test_twin_plots_have_their_own_tags_and_the_averages_of_the_whole_run(tmp_path):
    plots = EWAPlot(beta=0.1, log_dir=tmp_path), EWAPlot(beta=0.5, log_dir=tmp_path)
    fit_losses(fixed_model(), range(8), *plots, epochs=4)
    values = [value for _, value in logged(tmp_path, "ewa_loss/corrected_0.1")]
    assert values == pytest.approx(plots[0].history["corrected_0.1"])
    assert logged(tmp_path, "ewa_loss/value (2)") == logged(tmp_path)
    assert len(read(tmp_path).Tags()["images"]) == 2


def test_steps_rise_across_epochs_layers_and_a_resumed_fit(tmp_path):
    model, losses = classifier(lambda: dense(8, 8), schedule=ff.Layerwise(1)), []
    data, logs = blobs(64), tmp_path / "logs"
    for resumed in (False, True):
        model = reload(model, tmp_path) if resumed else model
        plots = ff.callbacks.watch(*data, log_dir=logs)
        fit(model, *data, epochs=1 if resumed else 2, callbacks=plots)
        losses += plots[1].history["value"]
        if not resumed:
            # Each layer's velocity builds up from a fresh start.
            assert plots[2].history["updates"] == [1, 2, 1, 2]
    np.testing.assert_allclose(logged(logs), np.c_[1:7, losses], rtol=1e-6)
    moving = [step for step, speed in logged(logs, "momentum_velocity/layer 2") if speed]
    assert moving == [3, 4, 5, 6]
    assert [step for step, _ in logged(logs, "probe_entropy_positive/network")] == [2, 4, 6]
    events = read(logs)
    buckets = events.Tensors("~probe_goodness_negative/layer 1")[-1].tensor_proto.tensor_content
    assert np.frombuffer(buckets).reshape(-1, 3)[:, 2].sum() == 2 * 64
    assert len(events.Tags()["images"]) == 4
    for tag in events.Tags()["images"]:
        image = events.Images(tag)[-1]
        assert Image.open(io.BytesIO(image.encoded_image_string)).size == (
            image.width,
            image.height,
        )
