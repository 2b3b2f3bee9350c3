"""Assembling the model of a table."""

import numpy as np
import tensorflow as tf

from nice_tf.bijectors import Chain, MarginalGaussianization
from nice_tf.data.schema import Schema, TableSchema
from nice_tf.models.architecture import Architecture, Cost, estimate_cost
from nice_tf.models.base_distributions import build_base_distribution
from nice_tf.models.build_bijectors import build_coupling_stack
from nice_tf.models.distribution import FlowDistribution
from nice_tf.models.flow_model import Arrays, FlowModel
from nice_tf.tabular import smoothed_density
from nice_tf.tabular.autoregressive import AutoregressiveCoupling
from nice_tf.tabular.cell_codec import VALUE_FEATURE_COUNT, CellCodec
from nice_tf.tabular.inputs import build_layout
from nice_tf.tabular.masked_network import BLOCK_COUNT, MaskedNetwork, count_head_outputs
from nice_tf.tabular.model import TableModel

_EMBEDDING_WIDTH = 32


def estimate_table_cost(schema: Schema, architecture: Architecture) -> Cost:
    """Return the cost of all three networks, as if no numeric column had atoms."""
    assert schema.kind == "table"
    columns = [*schema.modeled_columns, *schema.conditions]
    width = architecture.masked_network_units
    class_count = sum(len(column.categories) or 1 for column in columns)
    outer_size = 2 * class_count + len(columns) * (
        VALUE_FEATURE_COUNT + count_head_outputs(len(columns))
    )
    parameter_count = width * (outer_size + 2 * BLOCK_COUNT * width)
    shape = (max(1, sum(not column.categories for column in schema.modeled_columns)),)
    costs = (
        Cost(parameter_count, parameter_count, outer_size + 2 * BLOCK_COUNT * width),
        estimate_cost(architecture, shape),
        estimate_cost(smoothed_density.ARCHITECTURE, shape),
    )
    parameter_counts, multiplication_counts, activation_counts = zip(*costs, strict=True)
    # A query runs the networks one after another.
    return Cost(sum(parameter_counts), sum(multiplication_counts), max(activation_counts))


def _create_embedding(codec: CellCodec, column_count: int, seed: int) -> tf.Variable:
    """Return a kernel that maps the features of `column_count` columns to about unit variance."""
    width = min(_EMBEDDING_WIDTH, 8 * column_count)
    values = np.random.default_rng(seed).normal(
        0, (2 * column_count) ** -0.5, (codec.feature_count, width)
    )
    return tf.Variable(values.astype(np.float32))


def _order_atom_columns(codec: CellCodec, modeled_count: int) -> np.ndarray:
    """Return the modeled columns with atoms: the categories first, each from many atoms to few."""
    order = np.lexsort((-codec.atom_counts[:modeled_count], codec.is_numeric[:modeled_count]))
    return order[codec.atom_counts[order] > 0].astype(np.int32)


def _build_chain(
    schema: TableSchema,
    architecture: Architecture,
    statistics: Arrays,
    network: MaskedNetwork,
    order: np.ndarray,
    seed: int,
) -> Chain:
    context_count = len(order) + len(schema.conditions)
    continuous_count = schema.event_size - len(order)
    couplings, embedding = None, None
    if continuous_count:
        if context_count:
            embedding = _create_embedding(network.codec, context_count, seed)
        steps = build_coupling_stack(
            architecture,
            (continuous_count,),
            permutation_keys=statistics["permutation_keys"],
            cond_dim=0 if embedding is None else embedding.shape[1],
            seed=seed,
        )
        couplings = Chain([MarginalGaussianization(statistics["bins"], name="marginals"), *steps])
        if not context_count:
            return couplings
    bijector = AutoregressiveCoupling(
        schema.event_size,
        network=network,
        order=order,
        couplings=couplings,
        embedding=embedding,
        latent=architecture.latent,
        name="continuous",
    )
    return Chain([bijector])


def build_model(
    schema: TableSchema, architecture: Architecture, statistics: Arrays, seed: int = 0
) -> FlowModel:
    """Return an untrained model. `seed` is for its initial weights."""
    if architecture.is_legacy_table:
        from nice_tf.tabular.legacy.model import build_legacy_model

        return build_legacy_model(schema, architecture, statistics)
    codec = CellCodec((*schema.modeled_columns, *schema.conditions), statistics)
    network = MaskedNetwork(codec, architecture.masked_network_units, seed)
    order = _order_atom_columns(codec, schema.event_size)
    chain = _build_chain(schema, architecture, statistics, network, order, seed)
    smoothed = None
    if len(statistics["feature_means"]):
        context_count = int(np.sum(~codec.is_numeric[order])) + len(schema.conditions)
        embedding = _create_embedding(codec, context_count, seed) if context_count else None
        smoothed = smoothed_density.SmoothedDensity(
            schema.modeled_columns, statistics, embedding, seed + 1
        )
    return TableModel(
        schema=schema,
        architecture=architecture,
        statistics=statistics,
        distribution=FlowDistribution(
            build_base_distribution(architecture.latent, schema.event_size), chain
        ),
        layout=build_layout(schema),
        cost=estimate_table_cost(schema, architecture),
        cond_dim=codec.feature_count if schema.conditions else 0,
        network=network,
        order=order,
        smoothed_density=smoothed,
    )
