"""Makes a model follow from an estimator's `random_state`."""

import contextlib
import random
from collections.abc import Iterator
from typing import Any

from sklearn.utils import check_random_state


@contextlib.contextmanager
def seeded(random_state: Any) -> Iterator[None]:
    """Keras draws its seeds from Python's generator, which is the caller's too."""
    state = random.getstate()
    random.seed(check_random_state(random_state).randint(2**31 - 1))
    try:
        yield
    finally:
        random.setstate(state)
