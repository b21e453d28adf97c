import functools
import json
import re
import shutil
import signal

import keras
import numpy as np
import pytest
from helpers import accuracy, assert_same, blobs
from PIL import Image
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import keras_ff as ff
from keras_ff.command import pictures, prediction
from keras_ff.command.run_folder import RunFolder
from keras_ff.command.training import main
from keras_ff.predict import classify


@pytest.fixture
def undrawn(monkeypatch):
    """Drawing takes most of a small run's time."""
    monkeypatch.setattr(pictures, "watchers", lambda *_: [])
    monkeypatch.setattr(pictures, "draw_results", lambda *_: None)


def spy(monkeypatch, module, name, **fixed):
    """Notes the positional arguments of each call of a function."""
    calls, function = [], getattr(module, name)

    def noting(*given, **options):
        calls.append(given)
        return function(*given, **options, **fixed)

    monkeypatch.setattr(module, name, noting)
    return calls


def refusal(command, arguments, capsys):
    with pytest.raises(SystemExit, match="2"):
        command(arguments.split())
    return capsys.readouterr().err


def test_the_digits_job(tmp_path, capsys, monkeypatch):
    # Each live plot is drawn only once, at the end.
    watched = spy(monkeypatch, ff.callbacks, "watch", refresh=1e9)
    mistakes = spy(monkeypatch, ff.plots, "mistakes")
    confusions = spy(monkeypatch, ff.plots, "confusion_matrix")
    assert main(["--out", str(tmp_path), "--widths", "100", "100", "--epochs", "12"]) == 0
    data, model = ff.datasets.load("digits"), keras.models.load_model(tmp_path / "model.keras")
    found, printed = accuracy(model, data.x_test, data.y_test), capsys.readouterr().out
    assert found > 0.95
    assert f"Test accuracy: {found:.2%}" in printed
    assert "1,295 for training, 143 for validation, 359 for testing" in printed
    # Batches of 64 would leave 15 samples for the last.
    assert "12 epochs in batches of 63" in printed
    assert re.findall(r"Epoch +(\d+)/12", printed) == ["2", "4", "6", "8", "10", "12"]
    ((x, y),) = watched
    answers = model.predict(x, verbose=0)
    assert_same([*mistakes[0][:3], *confusions[0][:2]], [x, y, answers, y, answers], 1e-5)
    assert model.calibrate(x, y) == pytest.approx(1, abs=1e-3)
    assert {row.tobytes() for row in x} <= {row.tobytes() for row in data.x_train}
    history = json.loads((tmp_path / "history.json").read_text())
    assert history[-1]["val_accuracy"] == pytest.approx(accuracy(model, x, y))
    drawn = {path.stem for path in tmp_path.glob("*.png")}
    live = {"curves", "loss", "momentum", "entropy"}
    assert drawn == live | {"confusion", "mistakes", "first_layer", "layer_subsets"}
    events = EventAccumulator(str(tmp_path / "logs")).Reload()
    for tag in ("accuracy/training", "accuracy/validation", "loss_by_layer/layer 2"):
        assert len(events.Scalars(tag)) == 12
    assert "not an empty folder" in refusal(main, f"--out {tmp_path}", capsys)
    assert "take images" in refusal(prediction.main, f"{tmp_path} {tmp_path}", capsys)


def test_a_stopped_or_killed_run_goes_on_exactly(undrawn, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    x, y = blobs()
    np.savez("table.npz", x=x, y=np.array(["a", "b", "c"])[y])
    flags = "table.npz --widths 8 4 --epochs 4 --schedule layerwise --loss entropy"
    back_up = RunFolder.back_up

    def kill_and_stop(folder, model, history):
        back_up(folder, model, history)
        if len(history) == 3:
            # What a kill would leave.
            shutil.copytree("stopped", "killed")
            assert "Another command" in refusal(main, f"{flags} --out stopped", capsys)
        if len(history) == 4:
            signal.raise_signal(signal.SIGTERM)

    with monkeypatch.context() as patch:
        patch.setattr(RunFolder, "back_up", kill_and_stop)
        assert main(f"{flags} --out stopped".split()) == 143
    unbroken = keras.models.load_model("stopped/model.keras")
    assert [layer.units for layer in unbroken.ff_layers] == [8, 4]
    assert unbroken.schedule.epochs_per_layer == 2
    assert isinstance(unbroken.loss, ff.losses.Entropy)
    assert "--seed was 0" in refusal(main, f"{flags} --seed 1 --out killed", capsys)
    for folder, epoch in {"killed": 3, "stopped": 4}.items():
        assert main(f"{flags} --out {folder}".split()) == 0
        assert f"backup of epoch {epoch}" in capsys.readouterr().out
        assert not (tmp_path / folder / "backup").exists()
    resumed, finished = (keras.models.load_model(f"{f}/model.keras") for f in ("killed", "stopped"))
    assert_same(resumed.get_weights(), finished.get_weights())
    assert_same(resumed.ff_layers[1].get_weights(), unbroken.ff_layers[1].get_weights())
    assert json.loads((tmp_path / "killed/classes.json").read_text()) == ["a", "b", "c"]


@pytest.mark.skipif(keras.config.backend() != "torch", reason="it alone compiles no step to fit")
def test_a_twin_goes_on_after_ctrl_c_in_the_middle_of_an_epoch(tmp_path, monkeypatch):
    flags = "--recipe tuned_dense --widths 64 64 --epochs 8 --backprop"
    arguments = ["--out", str(tmp_path), *flags.split()]
    interrupt = keras.callbacks.LambdaCallback(
        on_epoch_begin=lambda epoch, _: epoch == 2 and signal.raise_signal(signal.SIGINT)
    )
    with monkeypatch.context() as patch:
        patch.setattr(pictures, "watchers", lambda *_: [interrupt])
        assert main(arguments) == 130
    assert (tmp_path / "model.keras").exists()
    assert len(json.loads((tmp_path / "history.json").read_text())) == 2
    spy(monkeypatch, ff.callbacks, "watch", refresh=1e9)
    curves = spy(monkeypatch, ff.plots, "curves")
    assert main(arguments) == 0
    assert curves[-1][0]["epoch"] == list(range(1, 9))
    assert np.isfinite(curves[-1][0]["accuracy/validation"]).sum() == 8
    drawn = {path.stem for path in tmp_path.glob("*.png")}
    assert drawn == {"curves", "loss", "momentum", "confusion", "mistakes", "first_layer"}
    model, data = keras.models.load_model(tmp_path / "model.keras"), ff.datasets.load("digits")
    assert type(model) is keras.Sequential
    assert model.optimizer.iterations.numpy() == 8 * 21
    assert accuracy(model, data.x_test, data.y_test) > 0.8


def test_from_a_folder_of_photos_to_predictions(undrawn, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    rng = np.random.default_rng(0)
    for folder, count in {"photos": 15, "new": 1}.items():
        for name, colour in {"red": [150, 0, 0], "grün": [0, 150, 0]}.items():
            (tmp_path / folder / name).mkdir(parents=True)
            for number in range(count):
                pixels = rng.integers(100, size=(20 + number, 30, 3)) + colour
                Image.fromarray(pixels.astype("uint8")).save(f"{folder}/{name}/{number}.jpg")
    # Other tests check the backups, and thirty of them would take longer than the training.
    monkeypatch.setattr(RunFolder, "back_up", lambda *_: None)
    if keras.config.backend() != "torch":
        # Tracing takes seconds for each layer, so only PyTorch trains all five.
        shallow = functools.partial(ff.recipes.tuned_conv, stages=[[16], [16]])
        monkeypatch.setattr(ff.recipes, "tuned_conv", shallow)
    flags = "--image-size 8 12 --epochs 30"
    assert main(f"photos --out run {flags}".split()) == 0
    printed = capsys.readouterr().out
    for fact in ("'grün', 'red'", "8×12 pixels, colour", "tuned_conv", "Test accuracy: 100"):
        assert fact in printed
    assert prediction.main(["run", "new", "new/red/0.jpg"]) == 0
    lines = [line.split("\t") for line in capsys.readouterr().out.splitlines()]
    assert [line[1] for line in lines] == ["grün", "red", "red"]
    found = classify("run", "photos")
    x = np.concatenate(ff.datasets.load("photos", (8, 12))[0:3:2])
    expected = keras.models.load_model("run/model.keras").predict(x, verbose=0).max(axis=1)
    np.testing.assert_allclose(sorted(p.probability for p in found), sorted(expected), rtol=1e-5)
    assert "no file or folder" in refusal(prediction.main, "run typo.jpg", capsys)
    assert "no model.keras" in refusal(prediction.main, "new new", capsys)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--out .", "not an empty folder"),
        ("--out earlier/run", "Cannot write"),
        (". --out new", "inside the data"),
        ("missing.npz --out new", "no file or folder"),
        ("gaps.npz --out new", "NaN"),
        ("--out new --image-size 9", "not image files"),
        ("--out new --recipe tuned_conv --widths 8", "no use for --widths"),
        ("--out new --epochs 0", "positive whole number"),
        ("--out new --schedule layerwise --collaboration all", "untrained"),
    ],
)
def test_bad_arguments_lose_nothing(arguments, message, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "earlier").write_text("results")
    np.savez("gaps.npz", x=[1, 2], y=[0, 1], x_test=[np.nan], y_test=[0])
    assert message in refusal(main, arguments, capsys)
    assert (tmp_path / "earlier").read_text() == "results"
    assert not list(tmp_path.glob("new/*"))
