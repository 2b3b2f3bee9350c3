"""One small instance of each bijector, and inputs for it."""

import keras
import numpy as np
import tensorflow as tf

from nice_tf import bijectors as b
from nice_tf.tabular import marginal_fitting

DENSE = b.NetworkSpec(units=8, hidden=2)
CONVOLUTIONAL = b.NetworkSpec(units=4, hidden=1, convolutional=True)

_RNG = np.random.default_rng(0)
_SKEWED = np.stack(
    [_RNG.lognormal(size=500) - 2, np.minimum(_RNG.normal(size=500), 1).round(1)], axis=1
)


def build_marginals(fit_bins):
    bins = map(fit_bins, _SKEWED.T, (1e-6, 0.1), strict=True)
    return b.MarginalGaussianization(marginal_fitting.stack_bins(list(bins)))


def build_pyramid(shape, level_count, scan, **options):
    fine_network = b.NeighborhoodSpec(6, 4, 1, can_copy=scan == "tiles")
    return b.PyramidFlow(
        shape, level_count, network=CONVOLUTIONAL, scan=scan, fine_network=fine_network, **options
    )


BIJECTOR_BUILDERS = {
    "additive": lambda: b.AdditiveCoupling(6, network=DENSE),
    "additive_odd": lambda: b.AdditiveCoupling(5, moves=1, network=DENSE),
    "checkerboard": lambda: b.AdditiveCoupling(
        9, partition=b.Partition.checkerboard((3, 3, 1)), network=DENSE
    ),
    "keras_network": lambda: b.AdditiveCoupling(
        4, network=keras.Sequential([keras.Input([2]), keras.layers.Dense(2)])
    ),
    "affine": lambda: b.AffineCoupling(5, network=DENSE),
    "affine_conditional": lambda: b.AffineCoupling(4, network=DENSE, cond_dim=2),
    "affine_convolutional": lambda: b.AffineCoupling((2, 3, 2), network=CONVOLUTIONAL, cond_dim=2),
    "spline": lambda: b.SplineCoupling(5, network=DENSE),
    "spline_one_value": lambda: b.SplineCoupling(1, network=DENSE, bins=4),
    "spline_convolutional": lambda: b.SplineCoupling((2, 2, 2), network=CONVOLUTIONAL),
    "scaling": lambda: b.Scaling(5),
    "linear": lambda: b.InvertibleLinearLU(4, order=[2, 0, 3, 1]),
    "linear_channels": lambda: b.InvertibleLinearLU((2, 2, 3)),
    "conv_1x1": lambda: b.InvertibleConv1x1((2, 2, 3), seed=3),
    "act_norm": lambda: b.ActNorm((2, 2, 3)),
    "split": lambda: b.Split((2, 2, 3)),
    "split_nested": lambda: b.Split(
        (2, 2, 2), inner=b.Chain([b.Squeeze((2, 2, 1)), b.ActNorm((1, 1, 4)), b.Split((1, 1, 4))])
    ),
    "pyramid": lambda: b.PyramidFlow((3, 2, 2), 4, network=CONVOLUTIONAL, cond_dim=2),
    "pyramid_tiles": lambda: build_pyramid((3, 3, 2), 4, "tiles", cond_dim=2),
    "pyramid_wavefront": lambda: build_pyramid((2, 3, 2), 4, "wavefront"),
    "permute": lambda: b.FlattenPermute((2, 3), order=np.array([3, 0, 5, 1, 4, 2])),
    "squeeze": lambda: b.Squeeze((2, 4, 1)),
    "rescale": lambda: b.Rescale(np.arange(4.0), 3.0),
    "whitening": lambda: b.Whitening(
        np.linalg.qr(_SKEWED[:8].reshape(4, 4))[0], np.array([0.1, 1, 2, 9])
    ),
    "logit": lambda: b.Logit(4, -1.5, 2.0, margin=0.01),
    "gaussianizing": lambda: build_marginals(marginal_fitting.fit_gaussianizing_bins),
    "standardizing": lambda: build_marginals(marginal_fitting.fit_standardizing_bins),
}


def randomize_weights(module):
    """Return `module` with nonzero weights, so that no test passes for the identity."""
    rng = np.random.default_rng(1)
    for variable in module.trainable_variables:
        variable.assign(rng.normal(0, 0.3, variable.shape))
    return module


def make_inputs(bijector, *batch_shape):
    """Return `x`, and the keywords of any condition."""
    rng = np.random.default_rng(2)
    x = tf.constant(rng.normal(0, 2, (*batch_shape, *bijector.data_shape)), bijector.data_dtype)
    has_condition = getattr(bijector, "cond_dim", 0)
    return x, {"condition": rng.normal(size=(*batch_shape, 2))} if has_condition else {}
