"""The directory layout that TF Serving reads: `EXPORT_DIR/NAME/VERSION/`."""

from pathlib import Path

SAVED_MODEL_FILENAME = "saved_model.pb"


def list_versions(model_directory: Path) -> dict[int, Path]:
    """Return a model's version directories by version number, in ascending order.

    As in TF Serving, any entry whose name is an integer is a version, whatever it contains.
    """
    entries = model_directory.iterdir() if model_directory.is_dir() else ()
    versions = (entry for entry in entries if entry.name.isascii() and entry.name.isdecimal())
    return dict(sorted((int(entry.name), entry) for entry in versions))


def list_models(export_dir: Path) -> dict[str, Path]:
    """Return the directory of each model that has a version, by model name.

    Args:
        export_dir: A directory of models, or the directory of one model.
    """
    if any((path / SAVED_MODEL_FILENAME).exists() for path in list_versions(export_dir).values()):
        return {export_dir.resolve().name: export_dir}
    directories = sorted(export_dir.iterdir()) if export_dir.is_dir() else []
    return {directory.name: directory for directory in directories if list_versions(directory)}
