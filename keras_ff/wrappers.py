"""Forward-Forward as a scikit-learn estimator."""

import contextlib
import random
from collections.abc import Iterator, Sequence
from typing import Any, Self

import keras
import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import check_array, check_random_state, compute_sample_weight
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from keras_ff.layers import FFDense
from keras_ff.models import batches, defaults
from keras_ff.models.ff_classifier import FFClassifier
from keras_ff.models.single_pass import SinglePassClassifier
from keras_ff.optimizers import DecayingAdam
from keras_ff.utils.arguments import check_count

_FLOATS = (np.float64, np.float32)


class ForwardForwardClassifier(ClassifierMixin, BaseEstimator):
    """A dense FF network for tables. Columns need no scaling, and labels may be of any kind.

    The result does not depend on the order of the rows, and a weight of 2 gives exactly what a
    repeated row gives.

    Args:
        hidden_layer_sizes: The units of each FF layer.
        single_pass: Train a `SinglePassClassifier`, which suits many classes, in place of an
            `FFClassifier`.
        collaboration, loss: As for those models and their `compile`.
        learning_rate: That of `DecayingAdam`.
        epochs, batch_size: By default they follow from the number of samples.
        class_weight: `"balanced"`, or a weight by label.
        random_state: Seeds the weights, the batches and the negatives.
        verbose: As for Keras's `fit`.

    Attributes:
        model_: The trained Keras model. It takes rows less `center_`.
        history_: Its logs by epoch.

    Examples:
        >>> from sklearn.datasets import load_iris
        >>> x, y = load_iris(return_X_y=True)
        >>> estimator = ff.wrappers.ForwardForwardClassifier(epochs=20, random_state=0)
        >>> estimator.fit(x, y).score(x, y) > 0.9
        True
    """

    def __init__(
        self,
        hidden_layer_sizes: int | Sequence[int] = (200, 200),
        *,
        single_pass: bool = False,
        collaboration: Any = "none",
        loss: Any = "auto",
        learning_rate: float = 0.01,
        epochs: int | None = None,
        batch_size: int | None = None,
        class_weight: Any = None,
        random_state: Any = None,
        verbose: int = 0,
    ) -> None:
        self.hidden_layer_sizes = hidden_layer_sizes
        self.single_pass = single_pass
        self.collaboration = collaboration
        self.loss = loss
        self.learning_rate = learning_rate
        self.epochs = epochs
        self.batch_size = batch_size
        self.class_weight = class_weight
        self.random_state = random_state
        self.verbose = verbose

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Trains a new network on `(samples, features)` rows."""
        x, y = validate_data(self, X, y, accept_sparse="csr", dtype=_FLOATS)
        check_classification_targets(y)
        x, labels, weight = self._distinct_rows(batches.as_array(x), y, sample_weight)
        # Before float32 rounds away the differences between large values, such as dates.
        self.center_ = x.mean(axis=0, dtype="float64")
        plan = {"batch_size": self.batch_size, "epochs": self.epochs}
        batch_size, epochs = defaults.training_plan(
            len(x), *(n if n is None else check_count(name, n) for name, n in plan.items())
        )
        kind = SinglePassClassifier if self.single_pass else FFClassifier
        with _seeded(check_random_state(self.random_state).randint(2**31 - 1)):
            layers = [FFDense(units) for units in np.ravel(self.hidden_layer_sizes)]
            model = kind(
                [keras.Input(x.shape[1:]), *layers], len(self.classes_), self.collaboration
            )
        model.compile(DecayingAdam(self.learning_rate), self.loss)
        self.history_ = model.fit(
            self._centered(x), labels, batch_size, epochs, self.verbose, sample_weight=weight
        ).history
        self.model_ = model
        return self

    def _distinct_rows(self, x: np.ndarray, y: np.ndarray, given: Any) -> tuple[Any, Any, Any]:
        """Each distinct sample once, in sorted order, with weights whose mean is 1."""
        weight: np.ndarray = np.ones(len(y))
        if given is not None:
            weight = check_array(given, ensure_2d=False, dtype=float, input_name="sample_weight")
            batches.check_targets(len(y), None, weight)
        self.classes_, labels = np.unique(y, return_inverse=True)
        if self.class_weight == "balanced":
            weight = np.divide(
                weight, np.bincount(labels, weight)[labels], where=weight > 0, out=0 * weight
            )
        elif self.class_weight is not None:
            if unknown := set(self.class_weight) - set(self.classes_):
                raise ValueError(f"These keys of `class_weight` name no class in `y`: {unknown}")
            weight = weight * compute_sample_weight(self.class_weight, y)
        if not weight.any():
            raise ValueError("The sample weights are all zero. Give some samples a weight.")
        if len(self.classes_) < 2:
            raise ValueError("`y` holds only one class. A classifier needs at least two.")
        x, labels, weight = x[weight > 0], labels[weight > 0], weight[weight > 0]
        rows = np.ascontiguousarray(np.column_stack([labels.astype(x.dtype), x]))
        # As bytes, whole rows compare at once.
        keys = rows.view(f"V{rows[0].nbytes}").ravel()
        _, first, copies = np.unique(keys, return_index=True, return_inverse=True)
        weight = np.bincount(copies, weight)
        return x[first], labels[first], weight / weight.mean()

    def _centered(self, x: np.ndarray) -> np.ndarray:
        return np.subtract(x, self.center_, out=np.empty(x.shape, "float32"), casting="same_kind")

    def predict_proba(self, X: Any) -> np.ndarray:
        """One probability for each of `classes_`. They are not calibrated."""
        check_is_fitted(self, "model_")
        x = validate_data(self, X, accept_sparse="csr", dtype=_FLOATS, reset=False)
        return self.model_.predict(self._centered(batches.as_array(x)), verbose=0)

    def predict(self, X: Any) -> np.ndarray:
        """The label of each row."""
        best = self.predict_proba(X).argmax(axis=1)
        return self.classes_[best]

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags


@contextlib.contextmanager
def _seeded(seed: int) -> Iterator[None]:
    """Keras draws its seeds from Python's generator, which is the caller's too."""
    state = random.getstate()
    random.seed(seed)
    try:
        yield
    finally:
        random.setstate(state)
