"""Works out which folders are splits and which are classes."""

import os
import warnings
from collections.abc import Iterable
from pathlib import Path

from keras_ff.datasets import names
from keras_ff.datasets.folders import Folder, scan
from keras_ff.datasets.names import listed, role

_AS_CLASSES = "If they are classes, move them into a folder named 'train', and load that."
_AS_SPLITS = "If they are splits, keep two, named 'train' and 'test'."


def list_splits(root: Path) -> list[list[tuple[str, str]]]:
    """Each image's path and class, for the training split and any labelled held-out split."""
    folder = scan(os.path.abspath(root))
    # One folder alone cannot be the classes, so it only wraps them.
    while len(folder.children) == 1 and _only_child(folder).children:
        _leave_out(folder.images, "they are in no class's folder")
        folder = _only_child(folder)
    is_train = os.path.basename(folder.path).lower() == "train"
    if is_train and not names.with_role(folder.children, "test", "validation"):
        return [_listing(folder)]
    splits = _named_splits(folder) or _splits_in_classes(folder) or _unnamed_splits(folder)
    return [_listing(split) for split in splits or [folder]]


def _named_splits(folder: Folder) -> list[Folder] | None:
    """`train/cat` and `test/cat`, where the name of at least one folder says what it is."""
    parts = folder.children
    trains = names.with_role(parts, "train")
    tests = names.with_role(parts, "test", "validation")
    others = [name for name in parts if role(name) is None]
    if not trains and not (tests and len(others) == 1):
        return None
    name = (trains or others)[0]
    train = _unwrapped(parts[name])
    if len(train.children) < 2:
        if trains and tests and (not others or {"train", "test"} <= set(map(str.lower, parts))):
            raise _no_classes(train)
        return None
    rest = {each: _unwrapped(part, train) for each, part in parts.items() if each != name}
    if any(_mirrors(rest[each], train) for each in trains[1:]) and name.lower() != "train":
        raise _ambiguous(folder, "several look like the training split")
    labelled = [each for each in tests if _is_labelled(rest[each], train)]
    labelled += [each for each in others if each != name and _mirrors(rest[each], train)]
    strangers = [each for each in (*trains, *others) if each not in (name, *labelled)]
    if strangers and not labelled:
        # Among other things, such as cars and buses, a train is a class.
        if (name.lower() == "train" and len(strangers) > 1 and not tests) or not others:
            return None
        raise _ambiguous(folder, f"{name!r} could be a split or a class")
    if not trains and not (labelled and _mirrors(rest[labelled[0]], train)):
        return None
    unused = [*strangers, *(each for each in labelled[1:] if each in others)]
    _leave_out((parts[each].path for each in unused), "they are neither of the two splits")
    return [train, *(rest[each] for each in labelled[:1])]


def _splits_in_classes(folder: Folder) -> list[Folder] | None:
    """`cat/train` and `cat/test`."""
    classes = folder.children
    roles = {name: set(map(role, each.children)) for name, each in classes.items()}
    split = [name for name in classes if "train" in roles[name] and roles[name] - {"train", None}]
    if not split:
        return None
    parts = [part for each in classes.values() for part in each.children.values()]
    if any(
        each.images or None in roles[name] or "train" not in roles[name]
        for name, each in classes.items()
    ) or any(len(part.children) > 1 for part in parts):
        raise ValueError(
            f"In {folder.path!r}, there are splits inside {listed(split)}, beside other folders "
            "or above further ones. Give the folder that holds the splits of one data set."
        )

    def gathered(*kinds: str) -> Folder:
        found = {
            name: each.children[part]
            for name, each in classes.items()
            for part in names.with_role(each.children, *kinds)[:1]
        }
        return Folder(folder.path, [], found, [])

    return [each for each in (gathered("train"), gathered("test", "validation")) if each.children]


def _unnamed_splits(folder: Folder) -> list[Folder] | None:
    """`a/cat` and `b/cat`. Only the sizes tell it from `cat/indoor` and `dog/indoor`."""
    parts = sorted(map(_unwrapped, folder.children.values()), key=_size, reverse=True)
    nested = [part for part in parts if part.children]
    alike = [part for part in nested[1:] if _mirrors(part, nested[0])]
    if not alike or 2 * (len(alike) + 1) <= len(parts):
        return None
    train, test = nested[0], alike[0]
    if len(parts) > 3 or len(alike) + 1 < len(nested) or _size(train) < 2 * _size(test):
        raise _ambiguous(folder, f"they share the subfolders {listed(train.children)}")
    warnings.warn(
        f"{train.path!r} and {test.path!r} have the same subfolders, so they are read as the "
        f"training and the test split. {_AS_CLASSES}",
        stacklevel=1,
    )
    unused = (part.path for part in parts if part is not train and part is not test)
    _leave_out(unused, "they are neither of the two splits")
    return [train, test]


def _unwrapped(split: Folder, train: Folder | None = None) -> Folder:
    """Steps from `seg_train` into `seg_train/seg_train`, but never into a lone class."""
    while len(split.children) == 1 and not split.images and _only_child(split).children:
        if train and _shared(split, train):
            break
        split = _only_child(split)
    return split


def _is_labelled(split: Folder, train: Folder) -> bool:
    """Images in no class's folder, or all in one such as `unknown`, have no labels."""
    if len(split.children) > 1 or _shared(split, train):
        return True
    odd = [name for name in split.children if not role(name) and name.lower() != "images"]
    _leave_out((split.children[name].path for name in odd), "they name no training class")
    return False


def _mirrors(split: Folder, train: Folder) -> bool:
    """Whether most of the subfolders of `split`, and at least two, are in `train` too."""
    return _shared(split, train) > max(1, len(split.children) / 2)


def _shared(split: Folder, train: Folder) -> int:
    return sum(names.match(name, train.children) is not None for name in split.children)


def _only_child(folder: Folder) -> Folder:
    return next(iter(folder.children.values()))


def _size(folder: Folder) -> int:
    return len(folder.all_images())


def _listing(split: Folder) -> list[tuple[str, str]]:
    if not split.children:
        raise _no_classes(split)
    _leave_out(split.images, "they are in no class's folder")
    _leave_out(split.imageless, "they hold no images")
    return [(file, name) for name, each in split.children.items() for file in each.all_images()]


def _leave_out(paths: Iterable[str], reason: str) -> None:
    if which := listed(paths):
        warnings.warn(f"These are left out, because {reason}: {which}", stacklevel=1)


def _no_classes(folder: Folder) -> ValueError:
    return ValueError(
        f"Found no images of two classes in the subfolders of {folder.path!r}. Put each class's "
        "images in a subfolder named after the class."
    )


def _ambiguous(folder: Folder, reason: str) -> ValueError:
    return ValueError(
        f"The folders {listed(folder.children)} in {folder.path!r} are ambiguous: {reason}. "
        f"{_AS_SPLITS} {_AS_CLASSES}"
    )
