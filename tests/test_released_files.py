"""Models saved by earlier releases open whole. Add files to `fixtures`; never change one.

Save them under the oldest Keras that we support: it cannot read the files of newer ones.

Each `NAME.json` holds inputs, labels, and what `NAME.keras` gave for them when it was saved. Most
also list each trainable weight beside its optimizer slots.
"""

import json
from pathlib import Path

import keras
import numpy as np
import pytest
from helpers import assert_same, differ, fit, values

FILES = sorted((Path(__file__).parent / "fixtures").glob("*.keras"))
METHODS = {
    "goodness": "predict_goodness",
    "readout": "predict_readout",
    "anomaly_score": "anomaly_score",
}


@pytest.mark.parametrize("version", ["0.1", "0.2"])
def test_every_model_class_has_a_file(version):
    kinds = {path.stem.split("-")[0] for path in FILES if path.stem.endswith(version)}
    assert kinds >= {"classifier", "encoder", "recurrent", "single_pass"}


def check_optimizer(model, saved):
    optimizer = getattr(model.optimizer, "inner_optimizer", model.optimizer)
    for weight, entry in zip(model.trainable_variables, saved["weights"], strict=True):
        # Keras names a slot after the weight that it serves.
        prefix = weight.path.replace("/", "_") + "_"
        slots = [slot for slot in optimizer.variables if slot.name.startswith(prefix)]
        found = [value.ravel() for value in values([weight, *slots])]
        for actual, expected in zip(found, [entry["weight"], *entry["slots"]], strict=True):
            np.testing.assert_allclose(actual, expected, rtol=1e-6)
    counters = values(v for v in model.optimizer.variables if v.shape == ())
    assert all(np.isclose(counters, value).any() for value in saved["counters"].values())
    assert optimizer.variables[0].numpy() == saved["counters"]["iteration"]


@pytest.mark.parametrize("path", FILES, ids=lambda path: path.stem)
def test_it_opens_whole_and_trains_on(path):
    saved = json.loads(path.with_suffix(".json").read_text())
    model, x, y = keras.models.load_model(path), np.array(saved["x"]), np.array(saved["y"])
    assert_same([model.predict(x, verbose=0)], [saved["predictions"]], 1e-4)
    for name in METHODS.keys() & saved.keys():
        assert_same([getattr(model, METHODS[name])(x)], [saved[name]], 1e-3)
    if "weights" in saved:
        check_optimizer(model, saved)
    before, counted = values(model.trainable_weights), model.optimizer.iterations
    fit(model, x, y, batch_size=4 if "weights" in saved else None)
    assert differ(values(model.trainable_weights), before)
    if "weights" in saved:
        assert model.steps_done.numpy() == saved["steps_done"] + 2
    else:
        assert model.steps_done.numpy() == counted.numpy() == 4
