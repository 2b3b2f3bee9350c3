"""Reading, shuffling, splitting and writing data: the parts that images and tables have in common.

Only `batches` and the `tfds` and `tf_dataset` readers import TensorFlow.
"""
