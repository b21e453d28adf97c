"""Trains a Forward-Forward classifier, reports its test accuracy, and saves it."""

import argparse
import math
import zlib
from collections.abc import Sequence
from pathlib import Path

import keras
import numpy as np

import keras_ff as ff
from keras_ff.command import console, models, pictures
from keras_ff.command.console import say
from keras_ff.command.options import LONGEST_SIDE, make_parser
from keras_ff.command.progress import Progress
from keras_ff.command.run_folder import RunFolder
from keras_ff.datasets import Dataset, ImageFormat
from keras_ff.datasets.dataset import Split, hold_out
from keras_ff.datasets.names import listed
from keras_ff.models.defaults import training_plan

_VALIDATION_SHARE = 0.1
# A shell reports death by a signal as this plus its number.
_SIGNALLED = 128


def main(arguments: Sequence[str] | None = None) -> int:
    return console.run(_run, make_parser(), arguments)


def _run(options: argparse.Namespace) -> int:
    folder, source = RunFolder(options.out), Path(options.source).expanduser()
    if options.source != "digits" and folder.path.resolve().is_relative_to(source.resolve()):
        raise ValueError(
            f"{str(folder.path)!r} is inside the data, where its pictures would be read as a "
            "class. Give --out a folder elsewhere."
        )
    with folder.claimed():
        size = options.image_size
        data, image_format = ff.datasets.load_with_format(
            options.source, size[0] if size and len(size) == 1 else size, LONGEST_SIDE
        )
        _check_numbers(data)
        data, validation = _with_validation(data)
        _describe(data, validation, image_format)
        return _train(options, folder, data, validation, image_format)


def _train(
    options: argparse.Namespace,
    folder: RunFolder,
    data: Dataset,
    validation: Split,
    image_format: ImageFormat | None,
) -> int:
    samples, recipe = len(data.x_train), models.choose_recipe(options, image_format)
    batch_size, epochs = training_plan(samples, options.batch_size, options.epochs)
    batch_size = options.batch_size or _without_a_stub(samples, batch_size)
    keras.utils.set_random_seed(options.seed)
    steps = epochs * math.ceil(samples / batch_size)
    model = models.make_model(recipe, options, data, epochs, steps)
    flags = {f"--{k.replace('_', '-')}": v for k, v in vars(options).items()}
    del flags["--source"], flags["--out"]
    folder.begin({**flags, "the data's checksum": _checksum(data)})
    model, history = folder.restore() or (model, [])
    kind = "backprop twin" if options.backprop else type(model).__name__
    say(f"Model: {recipe} ({kind}), {model.count_params():,} weights")
    say(f"Training: {epochs} epochs in batches of {batch_size}")
    if history:
        say(f"Going on from the backup of epoch {len(history)}")
    progress = Progress(folder, history)
    with progress.stopping_on_signals():
        model.fit(
            data.x_train,
            data.y_train,
            batch_size,
            epochs,
            verbose=0,
            callbacks=[progress, *pictures.watchers(folder.path, validation)],
            validation_data=validation,
            initial_epoch=len(history),
        )
        if not (options.backprop or progress.stopped_by):
            model.calibrate(*validation)
        folder.save(model, data.class_names, image_format, history)
    say(f"Saved the model, the plots and the TensorBoard logs in {folder.path}")
    if progress.stopped_by:
        say(
            f"Stopped after {len(history)} of {epochs} epochs. The same command goes on from there."
        )
        return _SIGNALLED + progress.stopped_by
    pictures.draw_results(folder.path, model, history, validation, data.class_names)
    answers = model.predict(data.x_test, batch_size, verbose=0).argmax(axis=1)
    say(f"Test accuracy: {(answers == data.y_test).mean():.2%}")
    folder.finish()
    return 0


def _without_a_stub(samples: int, batch_size: int) -> int:
    """A size that leaves the last batch half full. A sample or two would upset batch statistics."""
    sizes = range(min(batch_size, samples), batch_size // 2, -1)
    return next((size for size in sizes if -samples % size <= size / 2), batch_size)


def _check_numbers(data: Dataset) -> None:
    """`fit` checks its own data, but the test split would be met only after training."""
    for x in (data.x_train, data.x_test):
        if x.dtype.kind not in "biuf" or not np.isfinite([x.min(), x.max()]).all():
            raise ValueError(
                "The inputs hold text, NaN or infinite values. Make them finite numbers, or use "
                "`keras_ff.wrappers.ForwardForwardClassifier`, which takes a table as it is."
            )


def _with_validation(data: Dataset) -> tuple[Dataset, Split]:
    x, y = data.x_train, data.y_train
    # However few the samples, the largest class gives up one, unless that is its last.
    kept, held = hold_out(y, max(_VALIDATION_SHARE, 1 / max(2, int(np.bincount(y).max()))))
    return data._replace(x_train=x[kept], y_train=y[kept]), (x[held], y[held])


def _describe(data: Dataset, validation: Split, image_format: ImageFormat | None) -> None:
    say(f"Classes: {data.num_classes} ({listed(data.class_names, 10)})")
    say(
        f"Samples: {len(data.y_train):,} for training, {len(validation[1]):,} for validation, "
        f"{len(data.y_test):,} for testing"
    )
    shape = data.x_train.shape[1:] or (1,)
    if image_format is None:
        say(f"Inputs: {'×'.join(map(str, shape))} values")
    else:
        say(f"Images: {shape[0]}×{shape[1]} pixels, {'colour' if shape[2:] == (3,) else 'grey'}")


def _checksum(data: Dataset) -> int:
    checksum = zlib.crc32(ascii(data.class_names).encode())
    for array in (data.x_train, data.y_train):
        checksum = zlib.crc32(np.ascontiguousarray(array).data, checksum)
    return checksum
