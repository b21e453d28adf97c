"""The model that suits the data, or that the flags ask for."""

import argparse
import inspect

import keras

import keras_ff as ff

_DENSE_FLAGS = ("widths", "collaboration", "loss", "negatives", "schedule")
# Convolutions gain nothing on arrays as small as the 8×8 digits.
_LEAST_SIDE = 16


def choose_recipe(options: argparse.Namespace, image_format: ff.datasets.ImageFormat | None) -> str:
    """Convolutions for images, unless a flag speaks of the dense model."""
    if options.recipe:
        return options.recipe
    if any(getattr(options, flag) for flag in _DENSE_FLAGS) or image_format is None:
        return "dense"
    in_colour = tuple(image_format.shape[2:]) == (3,)
    return "tuned_conv" if in_colour or min(image_format.shape[:2]) >= _LEAST_SIDE else "dense"


def make_model(
    name: str, options: argparse.Namespace, data: ff.datasets.Dataset, epochs: int, steps: int
) -> keras.Model:
    recipe = _dense if name == "dense" else getattr(ff.recipes, name)
    taken = inspect.signature(recipe).parameters
    flags = (*_DENSE_FLAGS, "flip")
    settings = {flag: value for flag in flags if (value := getattr(options, flag))}
    if unused := [f"--{flag}" for flag in settings if flag not in taken]:
        raise ValueError(
            f"The {name} model has no use for {' or '.join(unused)}. Leave that out, or choose "
            "another --recipe."
        )
    if options.schedule == "layerwise":
        depth = len(options.widths or taken["widths"].default)
        if epochs < depth:
            raise ValueError(f"Each layer needs an epoch. Pass --epochs {depth} or more.")
        settings["schedule"] = ff.Layerwise(epochs // depth)
    offered = {"steps": steps, "backprop": options.backprop}
    settings |= {name: value for name, value in offered.items() if name in taken}
    model = recipe(data.x_train.shape[1:] or (1,), data.num_classes, **settings)
    twin_is_due = options.backprop and "backprop" not in taken
    return ff.recipes.backprop_twin(model) if twin_is_due else model


def _dense(
    input_shape: tuple[int, ...],
    num_classes: int,
    widths: tuple[int, ...] = (500, 500, 500),
    collaboration: str = "none",
    loss: str = "auto",
    negatives: str = "auto",
    schedule: str | ff.Layerwise = "joint",
) -> ff.FFClassifier:
    layers = [keras.Input(input_shape), *map(ff.layers.FFDense, widths)]
    model = ff.FFClassifier(layers, num_classes, collaboration, schedule, negatives)
    model.compile(loss=loss, metrics=["accuracy"])
    return model
