"""Filling masked pixels, batched and in the graph.

In pixel space the density is too ill-conditioned for a Markov chain to move. In latent space it is
isotropic. So the default method runs Langevin chains there, held to the observed pixels by a
Gaussian likelihood that narrows, and averages the images that they pass through. A Gaussian prior
gives the chains their start, and corrects their error on the observed pixels.
"""

import math

import numpy as np
import tensorflow as tf

from nice_tf.bijectors import CallOptions
from nice_tf.core import stateless_random
from nice_tf.data.schema import ImageSchema
from nice_tf.images.gaussian_prior import build_conditional_mean_fn
from nice_tf.models.generative_model import GenerativeModel
from nice_tf.models.masked_map import map_masked_rows

_STEP_COUNT = 150
_BURN_IN_STEPS = 25
_STEP_SIZE = 0.3
_MOMENTUM = 0.9
_TEMPERATURE = 0.65
_FIRST_OBSERVATION_STDDEV, _LAST_OBSERVATION_STDDEV = 0.65, 0.42
"""How far the chains may miss an observed pixel, relative to the pixels' standard deviation."""
_MAX_FLOW_WEIGHT = 0.85
_GRADIENT_ASCENT_STEP_COUNT = 2000


class Inpainter:
    """Except in `inpaint`, images and bool masks are flattened to `[batch_size, size]`."""

    def __init__(self, model: GenerativeModel, schema: ImageSchema) -> None:
        self._model, self._schema, self._size = model, schema, schema.event_size
        self._conditional_mean_fn = build_conditional_mean_fn(model.statistics, schema.shape)

    def _unflatten(self, x: tf.Tensor) -> tf.Tensor:
        return tf.reshape(x, [-1, *self._schema.shape])

    def _clip(self, x: tf.Tensor) -> tf.Tensor:
        return tf.clip_by_value(x, 0.0, self._schema.maximum)

    def _project_onto_observed(self, guess: tf.Tensor, x: tf.Tensor, mask: tf.Tensor) -> tf.Tensor:
        """Move `guess` onto the observed pixels of `x`, as the Gaussian prior would move it."""
        return tf.where(mask, self._clip(guess + self._conditional_mean_fn(x - guess, mask)), x)

    def compute_gaussian_mean(self, x: tf.Tensor, mask: tf.Tensor) -> tf.Tensor:
        """Return the conditional mean under the Gaussian prior alone."""
        return self._project_onto_observed(tf.constant(self._model.statistics["mean"]), x, mask)

    def _run_langevin_chains(
        self, start: tf.Tensor, mask: tf.Tensor, features: tf.Tensor, seeds: tf.Tensor
    ) -> tf.Tensor:
        """Return `[2 * batch_size, size]`: each row's mean image of each of two chain pairs."""
        model, size = self._model, self._size
        z = model.traced_inverse(self._unflatten(start), features)
        z, x, mask, features = (tf.repeat(part, 4, 0) for part in (z, start, mask, features))
        precision = tf.where(mask, 0.0, 1 / float(np.mean(model.statistics["stddevs"] ** 2)))
        stddev_ratio = _LAST_OBSERVATION_STDDEV / _FIRST_OBSERVATION_STDDEV

        def take_step(
            step: tf.Tensor, z: tf.Tensor, velocity: tf.Tensor, square: tf.Tensor, total: tf.Tensor
        ) -> tuple[tf.Tensor, ...]:
            count = tf.cast(step, tf.float32)
            stddev = _FIRST_OBSERVATION_STDDEV * stddev_ratio ** (count / _STEP_COUNT)
            with model.tracer.read_weights():
                image = model.distribution.bijector.forward_batch(z, CallOptions(features))
            image = tf.reshape(image, [-1, size])
            log_prior = model.distribution.distribution.log_prob(z)
            upstream = [None, precision * (x - image) / stddev**2]
            (gradient,) = tf.gradients([log_prior, image], z, upstream)
            # RMSProp's step sizes, and the noise that samples at the temperature with such steps.
            square = 0.9 * square + 0.1 * gradient * gradient
            step_sizes = _STEP_SIZE * tf.math.rsqrt(square / (1 - 0.9 ** (count + 1)) + 0.05)
            step_seeds = stateless_random.fold_in(seeds, step)
            noise = stateless_random.sample_uniform(step_seeds, 2 * size) - 0.5
            # The chains of a pair get opposite noise, so most of it cancels in their mean.
            noise = tf.reshape(tf.reshape(noise, [-1, 1, size]) * [[1.0], [-1.0]], [-1, size])
            drift = gradient + noise * math.sqrt(24 * _TEMPERATURE) * tf.math.rsqrt(step_sizes)
            velocity = _MOMENTUM * velocity + (1 - _MOMENTUM) * drift
            total += tf.cast(step >= _BURN_IN_STEPS, tf.float32) * self._clip(image)
            return step + 1, z + step_sizes * velocity, velocity, square, total

        zeros = tf.zeros_like(z)
        *_, total = tf.while_loop(
            lambda step, *_: step < _STEP_COUNT,
            take_step,
            (0, tf.clip_by_value(z, -4.0, 4.0), zeros, zeros, zeros),
            parallel_iterations=1,
        )
        return tf.reduce_mean(tf.reshape(total, [-1, 2, size]), 1) / (_STEP_COUNT - _BURN_IN_STEPS)

    def _inpaint_by_langevin(
        self, x: tf.Tensor, mask: tf.Tensor, features: tf.Tensor, seeds: tf.Tensor
    ) -> tf.Tensor:
        start = self.compute_gaussian_mean(x, mask)
        if self._model.architecture.scan == "wavefront":
            return start  # Each step of a chain would decode about a hundred stages in sequence.
        means = self._run_langevin_chains(start, mask, features, seeds)
        means = self._project_onto_observed(means, tf.repeat(x, 2, 0), tf.repeat(mask, 2, 0))
        first, second = means[0::2] - start, means[1::2] - start
        change = (first + second) / 2
        # What the two pairs do not agree on is the chains' own noise, and is left out.
        agreement = (tf.reduce_sum(first * second, 1) / tf.reduce_sum(change * change, 1))[:, None]
        return tf.where(agreement > 0, start + _MAX_FLOW_WEIGHT * agreement * change, start)

    def _inpaint_by_gradient_ascent(
        self, x: tf.Tensor, mask: tf.Tensor, features: tf.Tensor, seeds: tf.Tensor
    ) -> tf.Tensor:
        """The paper's `x += a (gradient / 100 + noise)` on 0..1, with `a = 10 / (100 + step)`.

        The division by 100 is that of the authors' script.
        """
        size, level_count = self._size, self._schema.maximum + 1.0

        def take_step(step: tf.Tensor, x: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
            options = CallOptions(features)
            log_prob = self._model.distribution.log_prob(self._unflatten(x), options=options)
            noise = stateless_random.sample_normal(stateless_random.fold_in(seeds, step), size)
            drift = tf.gradients(log_prob, x)[0] * (level_count / 100) + noise
            moved = x + level_count * 10 / (100 + tf.cast(step, tf.float32)) * drift
            return step + 1, tf.where(mask, self._clip(moved), x)

        start = tf.where(
            mask, stateless_random.sample_uniform(seeds, size) * self._schema.maximum, x
        )
        return tf.while_loop(
            lambda step, _: step < _GRADIENT_ASCENT_STEP_COUNT,
            take_step,
            (0, start),
            parallel_iterations=1,
        )[1]

    def inpaint(
        self, x: tf.Tensor, mask: tf.Tensor, features: tf.Tensor, seeds: tf.Tensor, method: str
    ) -> tf.Tensor:
        """Return `[batch_size, *shape]` images with `mask` filled. Its pixels are never read."""
        fill = {"latent": self._inpaint_by_langevin, "paper": self._inpaint_by_gradient_ascent}[
            method
        ]

        def fill_chunk(x: tf.Tensor, mask: tf.Tensor, *others: tf.Tensor) -> list[tf.Tensor]:
            filled = fill(tf.where(mask, 0.0, x), mask, *others)
            return [tf.where(mask, self._model.quantize_samples(filled), x)]

        x, mask = (tf.reshape(part, [-1, self._size]) for part in (x, mask))
        chunk_size = min(512, 2**17 // self._size, 2**23 // self._model.cost.activation_count)
        (filled,) = map_masked_rows(
            fill_chunk,
            [x, mask, features, seeds],
            [x],
            mask=tf.reduce_any(mask, 1),
            chunk_size=max(1, chunk_size),
        )
        return self._unflatten(filled)
