"""The API reference lists every public name, with the signature that it has."""

import inspect
import re
from pathlib import Path

import keras_ff as ff
from keras_ff import predict

PAGE = (Path(__file__).parent.parent / "docs" / "api.md").read_text("utf-8")
# These turn the arguments of a model into its parts.
INTERNAL = ("get", "with_threshold")


def public(module, prefix):
    own = [n for n, v in vars(module).items() if getattr(v, "__module__", None) == module.__name__]
    for name in getattr(module, "__all__", own):
        value = getattr(module, name)
        if inspect.ismodule(value):
            yield from public(value, f"{prefix}.{name}")
        elif not name.startswith("_") and name not in INTERNAL:
            yield f"{prefix}.{name}", value


def signature(value):
    """As it is called, without types."""
    if inspect.isclass(value) and not issubclass(value, tuple):
        if value.__init__ is object.__init__:
            return "()"
        value = value.__init__
    given = inspect.signature(value).parameters.values()
    bare = [each.replace(annotation=each.empty) for each in given if each.name != "self"]
    return str(inspect.Signature(bare)).replace("'", '"')


def test_the_reference_has_every_public_name_and_no_other():
    names = [*public(ff, "ff"), *public(predict, "keras_ff.predict")]
    listed = re.findall(r"^- `((?:keras_)?ff\..*?)`", PAGE, re.MULTILINE)
    assert set(listed) == {name + signature(value) for name, value in names}
