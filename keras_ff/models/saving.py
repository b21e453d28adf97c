"""How a model's own state and its layers reach a file, and come back."""

import functools
import json
import os
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any
from zipfile import ZipFile

import keras
import numpy as np

from keras_ff import backend
from keras_ff.layers import FFLayer
from keras_ff.networks.inputs import spec_from_config
from keras_ff.objectives.presets import PRESETS
from keras_ff.utils import migration
from keras_ff.utils.arguments import deserialize

# Diagnostics, which are no part of the file format.
_UNSAVED = ("idle_samples", "mixed_samples")


@functools.wraps(keras.Model.save)
def save(
    model: Any, filepath: Any, overwrite: bool = True, zipped: Any = None, **kwargs: Any
) -> None:
    if str(filepath).endswith((".h5", ".hdf5")):
        raise ValueError(
            "The legacy HDF5 format cannot hold this model. End the name in `.keras`, or use "
            f"`save_weights` with `.weights.h5`. Received: filepath={filepath}"
        )
    if not (
        _replaces(filepath, overwrite) and zipped is not False and str(filepath).endswith(".keras")
    ):
        return keras.Model.save(model, filepath, overwrite, zipped, **kwargs)

    def write(path: Path) -> None:
        # Keras would put the whole archive together in memory, as a second copy of all state.
        with (
            tempfile.TemporaryDirectory(prefix=".", dir=path.parent) as folder,
            ZipFile(path, "w") as archive,
        ):
            keras.Model.save(model, folder, zipped=False, **kwargs)
            for part in Path(folder).rglob("*"):
                if part.is_file():
                    archive.write(part, part.relative_to(folder))

    _write_safely(filepath, write)


@functools.wraps(keras.Model.save_weights)
def save_weights(
    model: Any, filepath: Any, overwrite: bool = True, max_shard_size: Any = None
) -> None:
    if max_shard_size or not _replaces(filepath, overwrite):
        return keras.Model.save_weights(model, filepath, overwrite, max_shard_size)
    _write_safely(filepath, functools.partial(keras.Model.save_weights, model))


@functools.wraps(keras.Model.export)
def export(model: Any, filepath: Any, *args: Any, **kwargs: Any) -> Any:
    if model.built and len(args) < 3:
        # Keras would guess one input, of the type that the model computes in.
        kwargs.setdefault("input_signature", [model.network.inputs.signature()])
        model._called = True
    return keras.Model.export(model, filepath, *args, **kwargs)


def set_weights(model: Any, weights: Sequence[np.ndarray]) -> None:
    keras.Model.set_weights(model, weights)
    if (preset := PRESETS[int(model.preset_index.numpy())]) != model.preset:
        model.use_preset(preset)
        keras.Model.set_weights(model, weights)  # The new preset has rescaled the label embedding.


def _replaces(filepath: Any, overwrite: bool) -> bool:
    """Otherwise Keras asks first, explains a missing folder, or writes to a URL."""
    return overwrite and Path(os.path.realpath(filepath)).parent.is_dir()


def _write_safely(filepath: Any, write: Callable[[Any], None]) -> None:
    """Writes a draft and moves it into place, so a kill or a full disk leaves the earlier file."""
    path = Path(os.path.realpath(filepath))
    draft = path.with_name(f".{os.getpid()}.{Path(filepath).name}")
    try:
        write(draft)
        with draft.open("rb+") as file:
            os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def _own_weights(model: Any) -> list[keras.Variable]:
    nested = {id(weight) for layer in model.layers for weight in layer.weights}
    return [w for w in model.weights if id(w) not in nested and w.name not in _UNSAVED]


def save_state(model: Any, store: Any) -> None:
    for variable in _own_weights(model):
        store[variable.name] = variable.numpy()
    # Keras drops seed states, and negatives and dropout would then repeat.
    store["seeds"] = np.array([seed.numpy() for seed in backend.seed_states(model)], "int64")
    store["columns"] = np.frombuffer(json.dumps(model.network.inputs.columns).encode(), "uint8")
    served = set(map(id, model.optimized_variables))
    store["optimized"] = np.flatnonzero([id(v) in served for v in model.trainable_variables])


def load_state(model: Any, store: Any) -> None:
    weights, unused = model.trainable_variables, not model.steps_done.numpy()
    saved = migration.state(store, len(weights))
    model.use_preset(PRESETS[int(saved["preset"])])
    model.network.inputs.columns = json.loads(saved["columns"].tobytes())
    for variable in _own_weights(model):
        variable.assign(saved[variable.name])
    states = backend.seed_states(model)
    # Weights also load into a model with more or less dropout, or with other layers frozen.
    if len(states) == len(saved["seeds"]):
        backend.assign(states, [seed.astype(states[0].dtype) for seed in saved["seeds"]])
    if (
        model.compiled
        and model.optimizer.built
        and saved["optimized"].max(initial=0) < len(weights)
    ):
        # Keras loads the optimizer next, and needs the slots that the file has.
        wanted = [weights[position] for position in saved["optimized"]]
        # Making them anew would take most of the time of loading a small model.
        if not unused or [*map(id, wanted)] != [*map(id, model.optimized_variables)]:
            model.plan.serve(wanted)


def arguments(config: dict[str, Any], class_name: str, custom_objects: Any) -> dict[str, Any]:
    """A model's arguments from its config, in any format."""
    config, settings = migration.config(config, class_name)
    if "layers" in config:
        layers = [deserialize(layer, custom_objects) for layer in config["layers"]]
        for layer in layers:
            if isinstance(layer, FFLayer):
                layer.__dict__.update(settings)
        if isinstance(layers[0], keras.layers.InputLayer):
            layers[0] = layers[0].output
        declared = config.pop("inputs", None)
        config["layers"] = [spec_from_config(declared), *layers] if declared else layers
    return config
