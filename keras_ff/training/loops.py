"""`fit` and `evaluate`: Keras's own loops, on data that has been checked."""

import contextlib
import math
from typing import Any

import keras

from keras_ff import backend
from keras_ff.training import batches, data, prediction
from keras_ff.training.arrays import Arrays
from keras_ff.training.progress import Progress


def fit(model: Any, **given: Any) -> keras.callbacks.History:
    """Takes every argument of `keras.Model.fit` by name."""
    model._assert_compile_called("fit")
    batch_size, steps = given["batch_size"] or 32, given["steps_per_epoch"]
    arrays = given["x"], given["y"], given["sample_weight"]
    source = data.labelled(model, arrays, batch_size, steps, given["class_weight"])
    if hasattr(given["x"], "columns") and model.network.inputs.columns is None:
        model.network.inputs.columns = list(map(str, given["x"].columns))
    held_out, held_size = given["validation_data"], given["validation_batch_size"] or batch_size
    if held_out is not None:
        held_out = data.labelled(model, held_out, held_size, given["validation_steps"])
    elif given["validation_split"] and isinstance(source, Arrays):
        source, held_out = source.split(given["validation_split"])
        held_out.batch_size = held_size
        if given["class_weight"]:
            # Class weights are for training alone.
            held_out.data = data.labelled(model, arrays, held_size).data  # type: ignore[union-attr]
    data.adapt(model, source)
    shuffled = None
    if isinstance(source, Arrays):
        shuffled = source if given["shuffle"] else None
        source.passes = math.ceil(given["epochs"] * steps / len(source)) if steps else 1
        given |= {"class_weight": None, "shuffle": False}
    stream, model.plan.forms["train"] = data.for_keras(model, source)
    if held_out is not None:
        given["validation_data"], model.plan.forms["test"] = data.for_keras(model, held_out)
    model.plan.prepare_optimizer()
    # Validation shares the setting, and several steps in a call would overrun a given number.
    watched = given["callbacks"] or steps or given["validation_steps"]
    unwatched = len(source) if isinstance(source, Arrays) and not watched else 0
    shared_calls = backend.xla.sharing_calls(model, unwatched * model.plan.xla_for_training_only)
    callbacks = [Progress(shuffled), interrupt := backend.DeferredInterrupt(), given["callbacks"]]
    given |= {"x": stream, "y": None, "sample_weight": None, "batch_size": None}
    given["callbacks"] = [each for each in keras.tree.flatten(callbacks) if each is not None]
    with interrupt, backend.keeping_state(model), shared_calls:
        return keras.Model.fit(model, **given)


def evaluate(model: Any, arrays: Any, batch_size: int | None, **options: Any) -> backend.Logs:
    """Takes the other arguments of `keras.Model.evaluate` by name."""
    model._assert_compile_called("evaluate")
    interrupt, stream = backend.DeferredInterrupt(), arrays[0]
    # Inside `fit`, the data has been checked and the callbacks are set up.
    inside_fit = options.get("_use_cached_eval_dataset")
    if not inside_fit:
        source = data.labelled(model, arrays, batch_size or 32, options["steps"])
        if isinstance(source, Arrays) and batch_size is None:
            source.batch_size = prediction.batch_size_for(model, source.data[0], most=32)
        stream, model.plan.forms["test"] = data.for_keras(model, source)
        if not isinstance(options["callbacks"], keras.callbacks.CallbackList):
            options["callbacks"] = [interrupt, *keras.tree.flatten(options["callbacks"] or [])]
        model.plan.prepare_optimizer()
    skipped = float(model.skipped_samples.numpy())
    with contextlib.nullcontext() if inside_fit else interrupt, backend.keeping_state(model):
        logs = keras.Model.evaluate(model, stream, return_dict=True, **options)
    batches.report(model, "Evaluation", since=skipped)
    return logs


def one_batch(model: Any, arrays: Any, kind: str, class_weight: Any = None) -> tuple[Any, ...]:
    """The checked arrays of `train_on_batch` or `test_on_batch`."""
    model._assert_compile_called(f"{kind}_on_batch")
    source = data.labelled(model, arrays, 1, class_weight=class_weight)
    assert isinstance(source, Arrays)
    if kind == "train" and not model.steps_done.numpy():
        data.adapt(model, source)
    model.plan.prepare_optimizer()
    model.plan.forms[kind] = data.form(model, source.data)
    x, y, weight = source.data
    return (model.network.converter() or (lambda x: x))(x), y, weight
