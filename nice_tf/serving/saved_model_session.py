"""An exported version, loaded and run as TF Serving does it: through a session."""

import weakref
from collections.abc import Mapping
from pathlib import Path

import numpy as np
import tensorflow as tf
from numpy.typing import ArrayLike
from tensorflow.core.protobuf.meta_graph_pb2 import SignatureDef
from tensorflow.core.protobuf.saved_model_pb2 import SavedModel

from nice_tf.serving.versions import SAVED_MODEL_FILENAME
from nice_tf.storage.export_metadata import validate_export_format


def read_signature_defs(version_directory: Path) -> dict[str, SignatureDef]:
    """Return the `SignatureDef` of each callable signature by name, without loading weights."""
    saved_model = SavedModel.FromString((version_directory / SAVED_MODEL_FILENAME).read_bytes())
    signature_defs = saved_model.meta_graphs[0].signature_def
    return {name: value for name, value in signature_defs.items() if not name.startswith("__")}


class SavedModelSession:
    """A SavedModel in a `tf.compat.v1.Session` of its own.

    Attributes:
        signatures: Each `SignatureDef` by name, TensorFlow's `__saved_model_init_op` included.
    """

    def __init__(self, version_directory: Path, *, optimize: bool = True) -> None:
        """Load the graph and restore the weights.

        Args:
            version_directory: The directory that holds `saved_model.pb`.
            optimize: Whether Grappler optimizes each signature on its first call. That takes up to
                several seconds, and speeds up the later calls.

        Raises:
            InputError: If the export has a newer format than this release reads.
        """
        validate_export_format(version_directory)
        config = tf.compat.v1.ConfigProto()
        config.graph_options.rewrite_options.disable_meta_optimizer = not optimize
        self._session = tf.compat.v1.Session(graph=tf.Graph(), config=config)
        weakref.finalize(self, self._session.close)
        with self._session.graph.as_default():
            meta_graph = tf.compat.v1.saved_model.load(
                self._session, [tf.saved_model.SERVING], str(version_directory)
            )
        self.signatures: dict[str, SignatureDef] = dict(meta_graph.signature_def)

    def run(self, signature_name: str, inputs: Mapping[str, ArrayLike]) -> dict[str, np.ndarray]:
        """Call a signature. `inputs` and the result map tensor names to `[batch_size, ...]`."""
        signature_def = self.signatures[signature_name]
        fetches = {name: tensor_info.name for name, tensor_info in signature_def.outputs.items()}
        feeds = {signature_def.inputs[name].name: values for name, values in inputs.items()}
        return dict(self._session.run(fetches, feeds))
