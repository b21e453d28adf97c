"""A model's `fit`, `evaluate` and their kin: Keras's own loops, on data that has been checked."""

import contextlib
import functools
import inspect
import math
from typing import Any

import keras

from keras_ff import backend
from keras_ff.training import batches, data, metrics, prediction
from keras_ff.training.arrays import Arrays
from keras_ff.training.progress import Progress


@functools.wraps(keras.Model.fit)
def fit(model: Any, *args: Any, **kwargs: Any) -> keras.callbacks.History:
    bound = inspect.signature(keras.Model.fit).bind(model, *args, **kwargs)
    bound.apply_defaults()
    given = bound.arguments
    model._assert_compile_called("fit")
    batch_size, steps = given["batch_size"] or 32, given["steps_per_epoch"]
    arrays = given["x"], given["y"], given["sample_weight"]
    source = data.labelled(model, arrays, batch_size, steps, given["class_weight"])
    if hasattr(given["x"], "columns") and model.network.inputs.columns is None:
        model.network.inputs.columns = list(map(str, given["x"].columns))
    held_out = given["validation_data"]
    held_size = given["validation_batch_size"] or model.micro_batch_size or batch_size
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
    hooks = keras.tree.flatten(given["callbacks"] or [])
    watched = not all(getattr(each, "shares_calls", False) for each in hooks)
    # Validation shares the setting, and several steps in a call would overrun a given number.
    watched = watched or steps or given["validation_steps"]
    unwatched = len(source) if isinstance(source, Arrays) and not watched else 0
    unwatched *= model.plan.xla_for_training_only
    shared_calls = backend.xla.sharing_calls(model, unwatched, given["epochs"])
    callbacks = [Progress(shuffled), interrupt := backend.DeferredInterrupt(), given["callbacks"]]
    given |= {"x": stream, "y": None, "sample_weight": None, "batch_size": None}
    given["callbacks"] = [each for each in keras.tree.flatten(callbacks) if each is not None]
    with interrupt, backend.keeping_state(model), shared_calls, backend.trimming():
        return keras.Model.fit(**given)


def evaluate(
    model: Any,
    x: Any = None,
    y: Any = None,
    batch_size: int | None = None,
    verbose: Any = "auto",
    sample_weight: Any = None,
    steps: int | None = None,
    callbacks: Any = None,
    return_dict: bool = False,
    **kwargs: Any,
) -> Any:
    """As `keras.Model.evaluate`, with each layer's loss only under `return_dict`.

    So `loss, accuracy = model.evaluate(x, y)` works as with any classifier.
    """
    model._assert_compile_called("evaluate")
    interrupt = backend.DeferredInterrupt()
    # Inside `fit`, the data has been checked and the callbacks are set up.
    inside_fit = kwargs.get("_use_cached_eval_dataset")
    if not inside_fit:
        source = data.labelled(model, (x, y, sample_weight), batch_size or 32, steps)
        if isinstance(source, Arrays) and batch_size is None:
            most = model.micro_batch_size or 32
            source.batch_size = prediction.batch_size_for(model, source.data[0], most=most)
        x, model.plan.forms["test"] = data.for_keras(model, source)
        if not isinstance(callbacks, keras.callbacks.CallbackList):
            callbacks = [interrupt, *keras.tree.flatten(callbacks or [])]
        model.plan.prepare_optimizer()
    skipped = float(model.skipped_samples.numpy())
    with contextlib.nullcontext() if inside_fit else interrupt, backend.keeping_state(model):
        logs = keras.Model.evaluate(
            model, x, verbose=verbose, steps=steps, callbacks=callbacks, return_dict=True, **kwargs
        )
    batches.report(model, "Evaluation", since=skipped)
    return logs if return_dict else metrics.listed(model, logs, without=model._trackers)


def train_on_batch(
    model: Any,
    x: Any,
    y: Any = None,
    sample_weight: Any = None,
    class_weight: Any = None,
    return_dict: bool = False,
) -> Any:
    return _on_batch(model, "train", (x, y, sample_weight), return_dict, class_weight)


def test_on_batch(
    model: Any, x: Any, y: Any = None, sample_weight: Any = None, return_dict: bool = False
) -> Any:
    return _on_batch(model, "test", (x, y, sample_weight), return_dict)


def _on_batch(model: Any, kind: str, arrays: Any, return_dict: bool, by_class: Any = None) -> Any:
    model._assert_compile_called(f"{kind}_on_batch")
    source = data.labelled(model, arrays, 1, class_weight=by_class)
    assert isinstance(source, Arrays)
    if kind == "train" and not model.steps_done.numpy():
        data.adapt(model, source)
    model.plan.prepare_optimizer()
    model.plan.forms[kind] = data.form(model, source.data)
    x, y, weight = source.data
    run = getattr(keras.Model, f"{kind}_on_batch")
    with backend.DeferredInterrupt():
        return run(model, model.network.convert(x), y, weight, return_dict=return_dict)
