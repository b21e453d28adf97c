"""Brings the files of earlier formats up to today's, so that they predict as they did."""

from typing import Any

import numpy as np

FORMAT = "0.3"


def config(saved: dict[str, Any], class_name: str) -> tuple[dict[str, Any], dict[str, Any]]:
    """A model's arguments, and the attributes to set on each of its FF layers."""
    saved = dict(saved)
    if class_name == "FFClassifier":
        saved.setdefault("label_as", "input")
    if saved.pop("format", None) is not None:
        return saved, {}
    if class_name == "SinglePassClassifier":
        # Format 0.1 had neither setting.
        saved = {"regions": 1, "head_normalization": None, **saved}
    # Up to format 0.2, FF layers read each sample as a whole.
    return saved, {"sequences": False}


def standardizer_weights(store: Any, normal_knots: np.ndarray) -> Any:
    """Up to format 0.2 there were no knots, so those of a normal column stand in."""
    if len(store.keys()) != 4:
        return store
    count, mean, deviation, spread = (np.asarray(store[str(i)]) for i in range(4))
    knots = mean + np.multiply.outer(normal_knots, spread / 1.25)
    weights = count, mean, deviation, spread, 0 * mean, knots, 0 * knots[1:], 0 * count
    return {str(position): weight for position, weight in enumerate(weights)}


def state(store: Any, weights: int) -> dict[str, Any]:
    """A model's own state. Up to format 0.2 every weight had optimizer slots."""
    saved = {name: np.asarray(store[name]) for name in store.keys()}  # noqa: SIM118
    defaults = {"preset": 0, "optimized": np.arange(weights), "vote_scale": 1.0}
    return {**defaults, "columns": np.frombuffer(b"null", "uint8"), **saved}


def move_centre_into(standardizer: Any, centre: np.ndarray) -> None:
    """In 0.2 the estimator centred the columns itself. Now its model takes them as they are."""
    standardizer.origin.assign(centre)
    standardizer.mean.assign(standardizer.mean.numpy() + centre - standardizer.origin.numpy())


def without_new_keras_defaults(config: Any) -> Any:
    """Drops the unset arguments that Keras has gained since 3.13, which would refuse them."""
    if isinstance(config, list | tuple):
        return [without_new_keras_defaults(item) for item in config]
    if not isinstance(config, dict):
        return config
    return {
        key: without_new_keras_defaults(value)
        for key, value in config.items()
        if not (key in _NEW_ARGUMENTS and value in _NEW_ARGUMENTS[key])
    }


_NEW_ARGUMENTS: dict[str, tuple[Any, ...]] = {
    "input_axes": (None,),
    "output_axes": (None,),
    "renorm": (False,),
    "renorm_clipping": (None,),
    "renorm_momentum": (0.99,),
}
