"""What the names of splits and classes mean, and how messages list them."""

import re
import unicodedata
from collections.abc import Collection, Iterable

_ROLES = {
    "unlabelled": "unlabell?ed|unknown|unsupervised|pred|predict|predictions?|inference",
    "validation": "val|valid|validate|validation|dev|development",
    "test": "test|tests|testing|eval|evaluation|holdout|heldout",
    "train": "train|training|trn|trainval",
}


def role(name: str) -> str | None:
    """The kind of split that a name such as `seg_train`, `TestSet` or `val2017` stands for."""
    words = [word.lower() for word in re.findall("[A-Z]?[a-z]+|[A-Z]+(?![a-z])", name)]
    found = [
        kind
        for kind, spellings in _ROLES.items()
        if any(re.fullmatch(f"({spellings})(set|data|images)?", word) for word in words)
    ]
    if "train" in found and len(found) > 1:
        # `train_val` is for training, and `train_test_split` is no split.
        return "train" if found == ["validation", "train"] else None
    return found[0] if found else None


def with_role(names: Iterable[str], *roles: str) -> list[str]:
    """The names that have these roles, in that order. `test` comes before `test_blurred`."""
    plainest_first = sorted(names, key=lambda name: (len(name), name))
    return [name for kind in roles for name in plainest_first if role(name) == kind]


def match(name: str, classes: Collection[str]) -> str | None:
    """The class that `name` spells. Case and separators count only where they tell two apart."""
    if name in classes:
        return name
    alike = [known for known in classes if _loosely(known) == _loosely(name)]
    return alike[0] if len(alike) == 1 else None


def _loosely(name: str) -> str:
    return re.sub(r"(?<=\w)[\s_-]+", "", unicodedata.normalize("NFC", name).strip().casefold())


def listed(things: Iterable[object], most: int = 8) -> str:
    texts = [repr(str(thing)) for thing in things]
    more = len(texts) - most
    return ", ".join(texts[:most]) + (f" and {more} more" if more > 0 else "")
