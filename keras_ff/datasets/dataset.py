"""Makes a `Dataset` of the splits that a reader found."""

from typing import NamedTuple

import numpy as np

from keras_ff.datasets.names import listed, match

#: Inputs and their labels.
Split = tuple[np.ndarray, np.ndarray]

_TEST_SHARE = 0.2


class Dataset(NamedTuple):
    """Unscaled inputs, and labels that index `class_names`."""

    x_train: np.ndarray
    y_train: np.ndarray
    x_test: np.ndarray
    y_test: np.ndarray
    class_names: list[str]

    @property
    def num_classes(self) -> int:
        return len(self.class_names)


def assemble(splits: list[Split], names: list[str] | None) -> Dataset:
    """Numbers the classes, holds out a test split if there is none, and shuffles.

    Args:
        splits: The training split, and perhaps a test split.
        names: The name of each class number, if the labels are such numbers already.
    """
    (x, y), *held_out = [(x, _as_labels(x, y)) for x, y in splits]
    if names is None:
        classes, y = np.unique(y, return_inverse=True)
        class_names = classes.astype(str).tolist()
    elif min(labels.min() for _, labels in splits) < 0:
        raise ValueError("Some samples have no label (−1). Choose labelled ones with `split=`.")
    else:
        class_names = names
    if len(class_names) < 2:
        raise ValueError(f"A data set needs at least two classes. Found only: {class_names}")
    # Sources are often sorted by class, and `validation_split` takes the last samples.
    order = np.random.default_rng(0).permutation(len(y))
    if not held_out:
        kept, test = (order[rows] for rows in hold_out(y[order], _TEST_SHARE))
        return Dataset(x[kept], y[kept], x[test], y[test], class_names)
    x_test, y_test = held_out[0]
    if x_test.shape[1:] != x.shape[1:]:
        raise ValueError(
            f"Training samples have the shape {x.shape[1:]}, and held-out samples "
            f"{x_test.shape[1:]}. Give both one shape."
        )
    if names is None:
        y_test = _numbered(y_test, class_names)
    else:
        _check_trained([names[label] for label in np.setdiff1d(y_test, y)])
    return Dataset(x[order], y[order], x_test, y_test, class_names)


def hold_out(y: np.ndarray, share: float) -> tuple[np.ndarray, np.ndarray]:
    """The rows to keep and the rows to hold out, which are the first `share` of each class."""
    held = np.zeros(len(y), bool)
    for label in np.unique(y):
        members = np.flatnonzero(y == label)
        held[members[: round(share * len(members))]] = True
    if not held.any():
        raise ValueError("There are too few samples to hold some out. Add more to each class.")
    return np.flatnonzero(~held), np.flatnonzero(held)


def is_unlabelled(y: np.ndarray, y_train: np.ndarray) -> bool:
    """Whether a split's labels are secret, which −1, NaN or an empty text stands for."""
    marks = {"-1", "-1.0", "nan", "", "b''"} - set(map(str, np.unique(y_train).tolist()))
    return set(map(str, np.unique(y).tolist())) <= marks


def _numbered(labels: np.ndarray, class_names: list[str]) -> np.ndarray:
    spellings, positions = np.unique(labels.astype(str), return_inverse=True)
    numbers = {name: number for number, name in enumerate(class_names)}
    found = {spelling: match(spelling, numbers) for spelling in spellings.tolist()}
    _check_trained([spelling for spelling, name in found.items() if name is None])
    return np.array([numbers[str(name)] for name in found.values()])[positions]


def _check_trained(strangers: list[str]) -> None:
    if strangers:
        raise ValueError(
            f"Only the held-out split has the classes {listed(strangers)}, so a model could not "
            "learn them. Spell them as in the training split, add them to it, or remove them."
        )


def _as_labels(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    x, y = np.atleast_1d(x, y)
    if len(x) != len(y) or len(y) == 0:
        raise ValueError(
            "A split needs some samples, and one label for each. "
            f"Found {len(x)} samples and {len(y)} labels."
        )
    y = y.reshape(len(y), -1)
    if y.shape[1] > 1 and np.isin(y, (0, 1)).all() and (y.sum(axis=1) == 1).all():
        return y.argmax(axis=1)
    if y.shape[1] > 1 or (y.dtype.kind == "f" and not (np.isfinite(y) & (y == y.round())).all()):
        raise ValueError(
            "Labels must be whole numbers, strings or one-hot rows. "
            f"Found others, beginning with: {y[:3].squeeze().tolist()}"
        )
    if y.dtype.kind == "S":
        try:
            return np.char.decode(y[:, 0], "utf-8")
        except UnicodeDecodeError as error:
            raise ValueError(
                f"The label {error.object!r} is not UTF-8. Save the labels as text, for instance "
                "after `numpy.char.decode(y, 'latin-1')`."
            ) from None
    return y[:, 0].astype("int64") if y.dtype.kind == "f" else y[:, 0]
