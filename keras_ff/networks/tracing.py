"""Reads a Functional or Sequential model as a flat list of operations, nested models included.

It calls no layer, so the model stays exactly as it was. Keras has no public way to read a graph.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import keras

from keras_ff.backend import keras_gaps, masks

#: Names one tensor. A nested model that is called twice has two keys for each of its tensors.
Key = tuple[int, ...]


class Step(NamedTuple):
    """One call of a layer, or of an operation such as a sum."""

    operation: Any
    #: The call's positional and keyword arguments, with `KerasTensor`s in them.
    arguments: Any
    #: The key of each of those tensors, by its `id`.
    inputs: dict[int, Key]
    outputs: list[Key]
    #: The names of the nested models that it stands in, outermost first, and its own.
    names: tuple[str, ...]
    #: `False` inside a model that was called with `training=False`, and otherwise `None`.
    training: bool | None
    #: The weights that no earlier step uses. A tied weight learns only where it is first used.
    owned: list[keras.Variable]

    @property
    def weights(self) -> list[keras.Variable]:
        return getattr(self.operation, "weights", [])

    def filled(self, values: dict[Key, Any]) -> Any:
        """The arguments, with each tensor's value in its place."""

        def fill(part: Any) -> Any:
            return values[self.inputs[id(part)]] if isinstance(part, keras.KerasTensor) else part

        return keras.tree.map_structure(fill, self.arguments)

    def run(self, values: dict[Key, Any], training: bool) -> None:
        """Reads its inputs from `values`, and adds its outputs."""
        args, kwargs = self.filled(values)
        if isinstance(self.operation, keras.layers.Layer) and kwargs.get("training") is None:
            kwargs["training"] = training if self.training is None else self.training
        outputs = keras.tree.flatten(self.operation(*args, **kwargs))
        values.update(zip(self.outputs, outputs, strict=True))


class Trace(NamedTuple):
    steps: list[Step]
    inputs: list[Key]
    outputs: list[Key]
    #: The shape and the type of each tensor.
    specs: dict[Key, keras.KerasTensor]


def functional(model: Any) -> Any:
    """The graph of a model, or `None` if it has none or its own `call` may ignore it."""
    graph = getattr(model, "_functional", model)
    stock = type(model).call.__qualname__ in ("Functional.call", "Sequential.call")
    return graph if stock and hasattr(graph, "_nodes_by_depth") else None


def trace(model: keras.Model) -> Trace:
    graph = functional(model)
    found = Trace([], [(id(tensor),) for tensor in graph.inputs], [], {})
    found.specs.update(zip(found.inputs, graph.inputs, strict=True))
    found.outputs.extend(_walk(graph, found.inputs, found, (), (), None))
    claim_weights(found.steps)
    return found


def claim_weights(steps: list[Step]) -> None:
    """Gives each weight to the first step that uses it."""
    seen: set[int] = set()
    for step in steps:
        step.owned[:] = [weight for weight in step.weights if id(weight) not in seen]
        seen.update(map(id, step.weights))


def _walk(
    graph: Any, inputs: list[Key], found: Trace, path: Key, names: tuple[str, ...], training: Any
) -> list[Key]:
    """Adds a graph's steps to `found`, in the order in which Keras runs them."""
    keys = dict(zip(map(id, graph.inputs), inputs, strict=True))
    for depth in sorted(graph._nodes_by_depth, reverse=True):
        for node in graph._nodes_by_depth[depth]:
            if node.is_input or all(id(tensor) in keys for tensor in node.outputs):
                continue
            operation, arguments = node.operation, node.arguments
            own_names = (*names, operation.name)
            if _opens(node):
                given = arguments.kwargs.get("training")
                outputs = _walk(
                    functional(operation),
                    [keys[id(tensor)] for tensor in keras.tree.flatten(arguments.args)],
                    found,
                    (*path, id(node)),
                    own_names,
                    training if given is None else given,
                )
            else:
                outputs = [(*path, id(tensor)) for tensor in node.outputs]
                read = {id(tensor): keys[id(tensor)] for tensor in node.input_tensors}
                call = arguments.args, keras_gaps.given_keywords(node)
                found.steps.append(Step(operation, call, read, outputs, own_names, training, []))
                found.specs.update(zip(outputs, _specs(node, found.steps[-1], found), strict=True))
            keys.update(zip(map(id, node.outputs), outputs, strict=True))
    return [keys[id(tensor)] for tensor in graph.outputs]


def _specs(node: Any, step: Step, found: Trace) -> list[keras.KerasTensor]:
    """A step's outputs. A nested model may have been built for open sizes that are known here."""
    if all(found.specs[step.inputs[id(t)]].shape == t.shape for t in node.input_tensors):
        return node.outputs
    args, kwargs = step.filled(found.specs)
    return keras.tree.flatten(step.operation.compute_output_spec(*args, **kwargs))


def _opens(node: Any) -> bool:
    """Whether a node is a nested model whose steps, run one by one, do just what it does."""
    model, arguments = node.operation, node.arguments
    graph = functional(model) if isinstance(model, keras.Model) else None
    if graph is None or model.activity_regularizer or len(arguments.args) != 1:
        return False
    given, wanted = arguments.args[0], graph._inputs_struct
    if isinstance(given, dict) and not (isinstance(wanted, dict) and set(given) == set(wanted)):
        return False
    tensors = keras.tree.flatten(given)
    riding = {id(masks.get(tensor)) for tensor in tensors} | {id(None)}
    is_float: Callable[[Any], bool] = keras.backend.is_float_dtype
    return (
        set(arguments.kwargs) <= {"training", "mask"}
        and all(id(mask) in riding for mask in keras.tree.flatten(arguments.kwargs.get("mask")))
        and [(len(t.shape), is_float(t.dtype)) for t in tensors]
        == [(len(t.shape), is_float(t.dtype)) for t in graph.inputs]
    )
