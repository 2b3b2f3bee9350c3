"""The splits and the labels that the directories of image files stand for."""

from collections import defaultdict
from pathlib import Path

_SPLITS_BY_NAME = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("val", "valid", "validation"), "validation"),
    **dict.fromkeys(("test", "testing"), "test"),
}


def _find_split_parents(files: list[Path]) -> set[Path]:
    """Return the directories that hold splits. A lone `train` among others is a class."""
    splits_by_parent = defaultdict(set)
    for directory in {parent for file in files for parent in file.parents[:-1]}:
        splits_by_parent[directory.parent].add(_SPLITS_BY_NAME.get(directory.name.lower()))
    is_root_split = all(file.parts[0].lower() in _SPLITS_BY_NAME for file in files)
    parents = {parent for parent, splits in splits_by_parent.items() if len(splits - {None}) > 1}
    return parents | {Path()} if is_root_split else parents


def classify_files(files: list[Path]) -> tuple[dict[str, list[Path]], dict[Path, str]]:
    """Return the relative paths `files` by split, and the label of each.

    The splits are `train`, `validation`, `test`, and `other` for what lies beside them, such as
    masks. A label is the file's first directory that is not a split, or "" without one.
    """
    split_parents = _find_split_parents(files)
    splits, labels = defaultdict(list), {}
    for file in files:
        split, directories = "train", list(file.parts[:-1])
        for depth, parent in enumerate(reversed(file.parents)):
            if parent in split_parents:
                split = _SPLITS_BY_NAME.get(file.parts[depth].lower(), "other")
                del directories[depth : depth + 1]
                break
        splits[split].append(file)
        labels[file] = directories[0] if directories else ""
    if "train" not in splits:
        splits["train"] = splits.pop("validation" if "validation" in splits else "test")
    if "test" not in splits and "validation" in splits:
        splits["test"] = splits.pop("validation")
    return dict(splits), labels
