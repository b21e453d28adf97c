"""TensorBoard's logs and the pictures: where they go, and what happens when they cannot."""

import shutil
import threading

import pytest
import tensorflow as tf
from watching import at_step, fit_losses, fixed_model, logged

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
