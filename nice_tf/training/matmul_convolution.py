"""Convolutions as matrix products, which XLA runs twice as fast on a CPU as any convolution."""

import numpy as np
import tensorflow as tf


def _multiply_channels(images: tf.Tensor, matrix: tf.Tensor) -> tf.Tensor:
    product = tf.reshape(images, [-1, images.shape[3]]) @ matrix
    return tf.reshape(product, [-1, *images.shape[1:3], matrix.shape[1]])


def convolve_by_matmul(images: tf.Tensor, kernel: tf.Tensor) -> tf.Tensor:
    """Return `tf.nn.conv2d(images, kernel, 1, "SAME")` for a square kernel with odd sides."""
    side, _, input_size, output_size = kernel.shape
    _, height, width, _ = images.shape
    offsets = list(np.ndindex(side, side))

    def shift(part: tf.Tensor, offset: tuple[int, ...]) -> tf.Tensor:
        padded = tf.pad(part, [(0, 0), *[(side // 2, side // 2)] * 2, (0, 0)])
        return padded[:, offset[0] : offset[0] + height, offset[1] : offset[1] + width]

    # Whichever of the input and the output has fewer channels is repeated for each offset.
    if input_size <= output_size:
        patches = tf.concat([shift(images, offset) for offset in offsets], 3)
        return _multiply_channels(patches, tf.reshape(kernel, [-1, output_size]))
    matrix = tf.reshape(tf.transpose(kernel, [2, 0, 1, 3]), [input_size, -1])
    parts = tf.split(_multiply_channels(images, matrix), len(offsets), 3)
    return tf.add_n(list(map(shift, parts, offsets, strict=True)))
