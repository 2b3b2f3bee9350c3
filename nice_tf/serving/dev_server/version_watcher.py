"""Keeping the newest loadable version of each model in an export directory loaded."""

import logging
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path

from nice_tf.serving.saved_model_session import SavedModelSession
from nice_tf.serving.versions import list_models, list_versions

logger = logging.getLogger(__name__)

_POLL_INTERVAL_SECONDS = 1.0


@dataclass(frozen=True)
class LoadedModelState:
    """The versions of one model that the server has tried to load.

    Attributes:
        version: The version that answers requests, or None if none could be loaded.
        session: That version's session.
        ended_versions: The load error of each version that failed, and `""` for each version that
            was unloaded.
    """

    version: int | None = None
    session: SavedModelSession | None = None
    ended_versions: dict[int, str] = field(default_factory=dict)


def _load_newest_version(model_directory: Path, state: LoadedModelState) -> LoadedModelState:
    """Return `state` with the newest version that loads. A version that failed is not retried."""
    for version, version_directory in reversed(list_versions(model_directory).items()):
        if version == state.version:
            break
        if state.ended_versions.get(version):
            continue
        try:
            # Loading restores the weights, so it fails without them. No signature is warmed up:
            # that takes seconds for each, and most are never called.
            session = SavedModelSession(version_directory)
        except Exception as error:  # Whatever the cause, the previous version stays available.
            message = str(error).partition("\n")[0] or type(error).__name__
            logger.warning("Cannot load %s: %s", version_directory, message)
            state = replace(state, ended_versions=state.ended_versions | {version: message})
            continue
        logger.info("Loaded %s.", version_directory)
        ended_versions = dict(state.ended_versions)
        ended_versions.pop(version, None)
        if state.version is not None:
            ended_versions[state.version] = ""
        return LoadedModelState(version, session, ended_versions)
    return state


class VersionWatcher:
    """Polls an export directory for new versions.

    States are immutable and a request keeps the one it started with, so a swap fails no request.

    Attributes:
        states: The current state of each model, by name.
    """

    def __init__(self, export_dir: Path) -> None:
        self.export_dir = export_dir
        self.states: dict[str, LoadedModelState] = {}

    def get_state(self, model_name: str) -> LoadedModelState:
        """Return the state of a model. That of an unknown model has no versions."""
        return self.states.get(model_name, LoadedModelState())

    def refresh_models(self) -> None:
        """Load new models and versions, and drop the models that were removed."""
        self.states = {
            name: _load_newest_version(model_directory, self.get_state(name))
            for name, model_directory in list_models(self.export_dir).items()
        }

    @contextmanager
    def poll_in_background(self) -> Iterator[None]:
        """Refresh the models every second inside the block. Its end waits for a running load."""
        stop_event = threading.Event()
        thread = threading.Thread(target=self._poll_until, args=[stop_event], daemon=True)
        thread.start()
        try:
            yield
        finally:
            stop_event.set()
            thread.join()

    def _poll_until(self, stop_event: threading.Event) -> None:
        while not stop_event.wait(_POLL_INTERVAL_SECONDS):
            try:
                self.refresh_models()
            except OSError as error:
                logger.warning("Cannot read %s: %s", self.export_dir, error)
