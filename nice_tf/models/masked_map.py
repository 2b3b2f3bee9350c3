"""Applying a costly function to some rows of a batch, in the graph and in bounded memory."""

from collections.abc import Callable, Sequence

import tensorflow as tf


def map_masked_rows(
    function: Callable[..., Sequence[tf.Tensor]],
    inputs: Sequence[tf.Tensor],
    defaults: Sequence[tf.Tensor],
    *,
    mask: tf.Tensor,
    chunk_size: int,
) -> list[tf.Tensor]:
    """Return `defaults`, with the rows in `mask` replaced by `function` of those rows of `inputs`.

    No gradient flows through the replaced rows.

    Args:
        function: Maps chunks of `inputs` to one tensor for each of `defaults`.
        inputs: Tensors of shape `[batch_size, ...]`.
        defaults: Tensors of shape `[batch_size, ...]`.
        mask: bool `[batch_size]`.
        chunk_size: The most rows in one call of `function`.
    """
    indices = tf.cast(tf.where(mask), tf.int32)
    inputs = [tf.stop_gradient(tensor) for tensor in inputs]
    # Inlined, its operations would each be visited in every call, even with no row to map.
    traced = tf.function(function, autograph=False, experimental_attributes={"_noinline": True})

    def map_chunk(start: tf.Tensor, outputs: list[tf.Tensor]) -> tuple[tf.Tensor, list[tf.Tensor]]:
        chunk = indices[start : start + chunk_size]
        updates = traced(*(tf.gather(tensor, chunk[:, 0]) for tensor in inputs))
        return start + chunk_size, [
            tf.tensor_scatter_nd_update(output, chunk, update)
            for output, update in zip(outputs, updates, strict=True)
        ]

    _, outputs = tf.while_loop(
        lambda start, _: start < tf.shape(indices)[0],
        map_chunk,
        (0, [tf.stop_gradient(default) for default in defaults]),
        parallel_iterations=1,
    )
    return [
        select_rows(mask, tf.stop_gradient(output), default)
        for default, output in zip(defaults, outputs, strict=True)
    ]


def select_rows(mask: tf.Tensor, values: tf.Tensor, other: tf.Tensor | float) -> tf.Tensor:
    """Return the rows of `values` where the `[batch_size]` `mask` is true, else `other`."""
    mask = tf.reshape(mask, [-1, *[1] * (values.shape.rank - 1)])
    return tf.where(mask, values, tf.convert_to_tensor(other, values.dtype))
