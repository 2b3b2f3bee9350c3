"""TFP bijectors for NICE and its descendants. Each fits any `tfb.Chain`.

TFP's `forward` maps a latent `z` to data `x`, so the paper's f is `inverse`.
"""

from nice_tf.bijectors.act_norm import ActNorm, initialize_act_norms
from nice_tf.bijectors.base import CallOptions, FlowBijector, route_condition
from nice_tf.bijectors.chain import Chain
from nice_tf.bijectors.conditioner import Conditioner, NetworkSpec
from nice_tf.bijectors.coupling import AdditiveCoupling, AffineCoupling, Coupling, SplineCoupling
from nice_tf.bijectors.invertible_linear import InvertibleConv1x1, InvertibleLinearLU
from nice_tf.bijectors.marginal import MarginalGaussianization
from nice_tf.bijectors.neighborhood import NeighborhoodSpec
from nice_tf.bijectors.partition import Partition
from nice_tf.bijectors.preprocessing import Logit, Rescale, Whitening
from nice_tf.bijectors.pyramid import PyramidFlow
from nice_tf.bijectors.reshape import FlattenPermute, Squeeze
from nice_tf.bijectors.scaling import Scaling
from nice_tf.bijectors.split import Split

__all__ = [
    "ActNorm",
    "AdditiveCoupling",
    "AffineCoupling",
    "CallOptions",
    "Chain",
    "Conditioner",
    "Coupling",
    "FlattenPermute",
    "FlowBijector",
    "InvertibleConv1x1",
    "InvertibleLinearLU",
    "Logit",
    "MarginalGaussianization",
    "NeighborhoodSpec",
    "NetworkSpec",
    "Partition",
    "PyramidFlow",
    "Rescale",
    "Scaling",
    "SplineCoupling",
    "Split",
    "Squeeze",
    "Whitening",
    "initialize_act_norms",
    "route_condition",
]
