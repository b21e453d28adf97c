"""Forward-Forward as a scikit-learn classifier."""

from collections.abc import Sequence
from typing import Any, Self

import keras
import numpy as np
from sklearn.base import ClassifierMixin

from keras_ff.layers import FFDense
from keras_ff.models import defaults
from keras_ff.models.ff_classifier import FFClassifier
from keras_ff.models.single_pass import SinglePassClassifier
from keras_ff.optimizers import DecayingAdam
from keras_ff.utils import migration
from keras_ff.wrappers import labels, rows
from keras_ff.wrappers.seeding import seeded
from keras_ff.wrappers.tables import TableEncoder, TableEstimator


class ForwardForwardClassifier(ClassifierMixin, TableEstimator):
    """A dense FF network for tables, which takes a data frame as it is and labels of any kind.

    Columns may hold gaps, text, categories, booleans and dates, and need no scaling.

    The result does not depend on the order of the rows, and a weight of 2 gives exactly what a
    repeated row gives.

    Args:
        hidden_layer_sizes: The units of each FF layer.
        single_pass: Train a `SinglePassClassifier`, which suits many classes, in place of an
            `FFClassifier`.
        collaboration, loss: As for those models and their `compile`.
        learning_rate: That of `DecayingAdam`. `"auto"` follows from the loss.
        epochs, batch_size: By default they follow from the number of samples.
        class_weight: `"balanced"`, or a weight by label. It may name classes that `y` lacks.
        random_state: Seeds the weights, the batches and the negatives.
        verbose: As for Keras's `fit`.

    Attributes:
        encoder_: The `TableEncoder` that turns a table into the model's inputs.
        model_: The trained Keras model.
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
        learning_rate: float | str = "auto",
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
        """Trains a new network on a data frame, or on `(samples, features)` numbers."""
        table = self._checked(X, reset=True)
        self.classes_, y = labels.numbered(y)
        x, weight = self._fit_encoder(table, y, sample_weight)
        weight = labels.weighted(self.class_weight, self.classes_, y, weight)
        distinct, weight = rows.merge_equal(weight, y.astype(x.dtype), x)
        x, y, weight = x[distinct], y[distinct], weight / weight.mean()
        batch_size, epochs = defaults.training_plan(len(x), self.batch_size, self.epochs)
        kind = SinglePassClassifier if self.single_pass else FFClassifier
        with seeded(self.random_state):
            layers = [FFDense(units) for units in np.ravel(self.hidden_layer_sizes)]
            model = kind(
                [keras.Input(x.shape[1:]), *layers], len(self.classes_), self.collaboration
            )
        optimizer = "auto" if self.learning_rate == "auto" else DecayingAdam(self.learning_rate)
        model.compile(optimizer, self.loss)
        self.history_ = model.fit(
            x, y, batch_size, epochs, self.verbose, sample_weight=weight
        ).history
        self.model_ = model
        return self

    def predict_proba(self, X: Any) -> np.ndarray:
        """One probability for each of `classes_`. They are not calibrated."""
        x = self._encoded(X)
        return rows.predict(self.model_, x)

    def predict(self, X: Any) -> np.ndarray:
        """The label of each row."""
        best = self.predict_proba(X).argmax(axis=1)
        return self.classes_[best]

    def __setstate__(self, state: dict[str, Any]) -> None:
        if "center_" in state:
            centre = state.pop("center_")
            state["encoder_"] = TableEncoder().fit(centre[None])
            migration.move_centre_into(state["model_"].standardizer, centre)
        super().__setstate__(state)
