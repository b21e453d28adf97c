"""A PyTorch step reads nothing back from a GPU, and what the host remembers is never stale."""

import keras
import numpy as np
import pytest
from helpers import assert_same, blobs, classifier, dense, fit

import keras_ff as ff

if keras.config.backend() != "torch":
    pytest.skip("the other backends compile their steps", allow_module_level=True)

import torch

X, Y = blobs()


def noisy():
    return [keras.layers.Dropout(0.3), *dense(8, 8)]


def localized():
    layers = [keras.layers.Dense(8, "relu"), keras.layers.Dense(8, "relu"), keras.layers.Dense(3)]
    return ff.localize(keras.Sequential([keras.Input((6,)), *layers]), 2)


MODELS = {
    "two passes": lambda: ff.FFClassifier(noisy(), 3, "all"),
    "single pass": lambda: ff.SinglePassClassifier(noisy(), 3),
    "encoder": lambda: ff.FFEncoder(noisy()),
    "localized": localized,
}


class Reads(torch.overrides.TorchFunctionMode):
    """Counts the calls that would wait for a GPU, and so needs none.

    Only explicit copies, random integers and what follows from them count as being on the CPU.
    """

    count = 0
    names = ("__bool__", "__int__", "__float__", "__array__", "item", "numpy", "tolist")

    def __torch_function__(self, function, types, args=(), kwargs=None):
        result = function(*args, **(kwargs := kwargs or {}))
        from_host = bool(args) and getattr(args[0], "on_host", False)
        copied = kwargs.get("copy", False)
        self.count += copied or (function.__name__ in self.names and not from_host)
        if from_host or copied or function is torch.randint:
            for part in filter(torch.is_tensor, keras.tree.flatten(result)):
                part.on_host = True
        return result


@pytest.mark.parametrize("name", MODELS)
def test_more_batches_bring_no_more_reads(name):
    model = MODELS[name]()
    if name == "encoder":
        data = (X,)
        model.compile()
    else:
        data = X, Y
        logits = keras.losses.SparseCategoricalCrossentropy(from_logits=True)
        model.compile("adam", logits if name == "localized" else "auto", metrics=["accuracy"])

    def reads(batch_size):
        with Reads() as found:
            fit(model, *data, batch_size=batch_size)
        return found.count

    reads(48)
    assert reads(8) == reads(48) > 0


def test_weights_that_are_set_replace_what_the_host_remembers():
    wild = np.exp(X)
    used, source = classifier(noisy, seed=1), classifier(noisy, seed=2)
    fit(used, X, Y)
    fit(source, wild, Y, epochs=2)
    used.set_weights(source.get_weights())
    used.seed_generator.state.assign(source.seed_generator.state)
    assert_same([used.predict_goodness(wild)], [source.predict_goodness(wild)])
    for model in (used, source):
        model.compile("sgd")
        fit(model, wild, Y)
    assert_same(used.get_weights(), source.get_weights())
