"""The backend's name, and the types that all modules use."""

from typing import Any

import keras

type Tensor = Any
type Shape = tuple[int | None, ...]
type Logs = dict[str, Any]

NAME = keras.config.backend()
