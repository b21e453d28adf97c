"""The inputs that a network was built for, and the forms in which they may come."""

import math
from collections.abc import Mapping
from typing import Any

import keras
import numpy as np
from keras import ops

from keras_ff.backend import Shape
from keras_ff.utils import tensors

tree = keras.tree


class Inputs:
    """Reads arrays, tables and trees of them.

    Attributes:
        spec: A tree of `KerasTensor`s, or `None` until the network is built.
        columns: The column names of the first data frame that it was trained on.
        text: Whether strings are welcome.
    """

    def __init__(self, spec: Any = None, text: bool = False) -> None:
        self.spec = spec
        self.text = text or any(getattr(s, "dtype", None) == "string" for s in tree.flatten(spec))
        self.columns: list[str] | None = None

    def arrays(self, x: Any) -> Any:
        """A tree of NumPy arrays, or `None` if `x` is a stream."""
        if hasattr(x, "columns"):
            x = dict(x.items()) if isinstance(self.spec, dict) else self._in_order(x)
        if isinstance(x, Mapping):
            wanted = self.spec if isinstance(self.spec, dict) else x
            return {key: self.arrays(x[key]) for key in wanted if key in x}
        several = len(tree.flatten(self.spec)) > 1 and isinstance(x, list)
        if isinstance(x, tuple) or (several and len(x) == len(self.spec) and np.ndim(x[0])):
            return tuple(map(self.arrays, x))
        if not (isinstance(x, list) or (hasattr(x, "shape") and hasattr(x, "__len__"))):
            return None
        if self.text and not hasattr(x, "toarray"):
            texts = np.asarray(x, object)
            if texts.size and isinstance(texts.flat[0], str | bytes):
                return texts
        return tensors.to_numpy(x)

    def _in_order(self, frame: Any) -> Any:
        names = list(map(str, frame.columns))
        if self.columns in (None, names):
            return frame
        if sorted(names) != sorted(self.columns) or len(set(names)) < len(names):
            raise ValueError(
                "The data frame's columns are not those of training. Rename them, or pass "
                "`frame.to_numpy()` to go by position. Missing: "
                f"{[name for name in self.columns if name not in names]}. New: "
                f"{[name for name in names if name not in self.columns]}"
            )
        return frame.iloc[:, [names.index(name) for name in self.columns]]

    def pairs(self, x: Any) -> list[tuple[Any, keras.KerasTensor]]:
        """Each array or tensor of `x` beside its spec."""
        specs = tree.flatten(self.spec)
        if isinstance(x, Mapping) and not isinstance(self.spec, dict):
            x = [x[spec.name] for spec in specs] if {s.name for s in specs} <= set(x) else x
        elif isinstance(x, Mapping):
            x = {key: x[key] for key in self.spec if key in x}
        parts = tree.flatten(x)
        unnamed = isinstance(x, Mapping) and not isinstance(self.spec, dict) and len(specs) > 1
        if len(parts) != len(specs) or unnamed:
            names = list(self.spec) if isinstance(self.spec, dict) else [s.name for s in specs]
            raise ValueError(
                f"The model takes {len(specs)} inputs, named {names}. Pass each of them. "
                f"Received: {list(x) if isinstance(x, Mapping) else len(parts)}"
            )
        return list(zip(parts, specs, strict=True))

    def misfit(self, x: Any) -> ValueError | None:
        """The error to raise if samples have neither the spec's shape nor its number of values."""
        for part, spec in self.pairs(x):
            found, wanted = tuple(part.shape[1:]), tuple(spec.shape[1:])
            # The channel axis may be missing, and flat samples may stand for shaped ones.
            sides = (*found, 1) if len(found) < len(wanted) else found
            fits = len(sides) == len(wanted) and all(
                None in pair or pair[0] == pair[1] for pair in zip(sides, wanted, strict=True)
            )
            if not (fits or (len(found) != len(wanted) and _size(found) == _size(wanted) > 0)):
                return ValueError(
                    f"The model was built for samples of shape {wanted}. Pass a batch of "
                    f"those. Received: a batch of samples of shape {found}"
                )
        return None

    def conform(self, x: Any) -> Any:
        """Gives tensors the structure, the types and the ranks of the spec."""
        parts = []
        for part, spec in self.pairs(x):
            part = ops.convert_to_tensor(part)
            # Text may have been turned into ids already.
            if spec.dtype != "string":
                part = ops.cast(part, spec.dtype)
                if len(part.shape) != len(spec.shape):
                    known = None not in spec.shape[1:]
                    part = ops.reshape(part, (-1, *spec.shape[1:])) if known else part[..., None]
            parts.append(part)
        return tree.pack_sequence_as(self.spec, parts)

    def shapes(self) -> Any:
        return tree.map_structure(lambda spec: spec.shape, self.spec)

    def signature(self) -> Any:
        """The inputs of an exported model."""
        return tree.map_structure(lambda s: keras.InputSpec(s.dtype, s.shape), self.spec)

    def get_config(self) -> dict[str, Any]:
        return {"inputs": spec_config(self.spec)}

    def load_config(self, config: dict[str, Any]) -> None:
        if "inputs" in config:
            self.spec = spec_from_config(config["inputs"])


def spec_config(spec: Any) -> Any:
    """A tree of `KerasTensor`s as JSON. A leaf is a list of a name, a type and a shape."""
    if isinstance(spec, keras.KerasTensor):
        return [spec.name, spec.dtype, *spec.shape]
    if isinstance(spec, dict):
        return {key: spec_config(part) for key, part in spec.items()}
    return [spec_config(part) for part in spec]


def spec_from_config(config: Any) -> Any:
    if isinstance(config, dict):
        return {key: spec_from_config(part) for key, part in config.items()}
    if isinstance(config[0], str):
        return keras.KerasTensor(config[2:], config[1], name=config[0])
    return tuple(map(spec_from_config, config))


def _size(shape: Shape) -> int:
    """The number of values, or 0 if a length is open."""
    return math.prod(length or 0 for length in shape)
