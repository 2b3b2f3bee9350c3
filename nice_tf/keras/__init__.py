"""A flow as a Keras 3 model. Importing this lets `keras.saving.load_model` read one."""

from nice_tf.core import runtime

runtime.initialize_tensorflow()

from nice_tf.keras.density_model import DensityModel  # noqa: E402

__all__ = ["DensityModel"]
