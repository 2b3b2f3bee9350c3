"""The report's sections on a model of images."""

from typing import Any, cast

import numpy as np

from nice_tf.core.options import MASK_NAMES
from nice_tf.core.stateless_random import make_row_seeds
from nice_tf.data.schema import Batch, ImageSchema
from nice_tf.data.shuffled_store import ShuffledRowStore
from nice_tf.data.source import iter_chunk_slices
from nice_tf.data.splits import DataSplits
from nice_tf.flow import Flow
from nice_tf.images.image_grid import make_grid
from nice_tf.images.masks import resolve_mask
from nice_tf.images.model import ImageModel
from nice_tf.models.base_distributions import build_standard_distribution
from nice_tf.report.charts import DATA_COLOR, render_chart
from nice_tf.report.row_selection import select_conditions, select_held_out_rows
from nice_tf.report.section import EmbeddedImage, Section, embed_image

_GRID_COLUMN_COUNT = 12
_HELD_OUT_IMAGE_COUNT = 2000
_INTERPOLATION_COUNT = 5
_LATITUDE_COUNT = 6
_TEMPERATURES = (0.5, 0.7, 0.85, 1.0)
_TYPICAL_TEMPERATURE = 0.7
_DISTANCE_CHUNK_VALUE_COUNT = 2**22


def _embed_grid(schema: ImageSchema, caption: str, *grid_rows: np.ndarray) -> EmbeddedImage:
    """Tile `grid_rows`, each `[column_count, *schema.shape]`, from top to bottom."""
    grid = make_grid(np.concatenate(grid_rows), schema.maximum, len(grid_rows[0]))
    return embed_image(caption, grid)


def _find_nearest_neighbors(images: np.ndarray, store: ShuffledRowStore) -> np.ndarray:
    """Return the image in `store` with the smallest Euclidean distance to each of `images`."""
    queries = images.reshape(len(images), -1)
    event_size = queries.shape[1]
    neighbors, min_distances = images.copy(), np.full(len(images), np.inf)
    for shard in store:
        for rows in iter_chunk_slices(len(shard.x), event_size, _DISTANCE_CHUNK_VALUE_COUNT):
            candidates = shard.x[rows].reshape(-1, event_size).astype(np.float32)
            # The squared distance without the query's own norm, which does not change the order.
            distances = np.einsum("ij,ij->i", candidates, candidates) - 2 * queries @ candidates.T
            is_closer = distances.min(axis=1) < min_distances
            min_distances[is_closer] = distances.min(axis=1)[is_closer]
            neighbors[is_closer] = shard.x[rows][distances.argmin(axis=1)[is_closer]]
    return neighbors


def _build_sample_section(flow: Flow, schema: ImageSchema, splits: DataSplits | None) -> Section:
    conditions = select_conditions(schema, splits)
    samples = {
        temperature: flow.predictor.sample_with_conditions(
            conditions, _GRID_COLUMN_COUNT, temperature
        )
        for temperature in _TEMPERATURES
    }
    caption = f"From the top, temperatures {', '.join(map(str, _TEMPERATURES))}"
    grids = [_embed_grid(schema, caption, *samples.values())]
    if splits is not None:
        held_out = select_held_out_rows(splits, _GRID_COLUMN_COUNT)
        grids.append(_embed_grid(schema, "Real examples", held_out.x))
        typical_samples = samples[_TYPICAL_TEMPERATURE]
        neighbors = _find_nearest_neighbors(typical_samples, splits.train)
        caption = f"Samples at {_TYPICAL_TEMPERATURE}, over their nearest training images"
        grids.append(_embed_grid(schema, caption, typical_samples, neighbors))
    text = "A sample that equals its nearest neighbor would be a memorized image."
    return Section("Samples", text, grids)


def _build_spectrum_section(flow: Flow) -> Section:
    log_scale = cast(ImageModel, flow.model).scaling.log_scale.numpy()
    log10_scales = np.sort(-log_scale)[::-1] / np.log(10)

    def draw_spectrum(axes: Any) -> None:
        axes.plot(log10_scales, color=DATA_COLOR)
        axes.set(xlabel="latent dimension", ylabel="log10 of the scale")

    text = "As in PCA, a large scale marks a direction that matters."
    return Section("Spectrum of scales", text, [render_chart("exp(-s), sorted", draw_spectrum)])


def _build_sphere_section(flow: Flow, schema: ImageSchema, conditions: np.ndarray) -> Section:
    polar, azimuth = np.meshgrid(
        np.linspace(0.1, 0.9, _LATITUDE_COUNT) * np.pi,
        np.linspace(0, 2 * np.pi, _GRID_COLUMN_COUNT, endpoint=False),
        indexing="ij",
    )
    points = np.stack(
        [np.sin(polar) * np.cos(azimuth), np.sin(polar) * np.sin(azimuth), np.cos(polar)], -1
    )
    random_matrix = np.random.default_rng(0).normal(size=(max(3, schema.event_size), 3))
    rotation = np.linalg.qr(random_matrix)[0][: schema.event_size]
    base_stddev = float(build_standard_distribution(flow.metadata.architecture.latent).stddev())
    radius = _TYPICAL_TEMPERATURE * np.sqrt(schema.event_size) * base_stddev
    z = radius * points.reshape(-1, 3) @ rotation.T
    images = flow.predictor.decode(z, conditions[:1].repeat(len(z), 0))
    grid = _embed_grid(
        schema, "Longitude across, latitude down", *np.split(images, _LATITUDE_COUNT)
    )
    text = "A randomly rotated sphere in three latent dimensions, mapped back to images."
    return Section("Latent sphere", text, [grid])


def _build_interpolation_section(flow: Flow, schema: ImageSchema, held_out: Batch) -> Section:
    endpoints = held_out.take(slice(_INTERPOLATION_COUNT))
    z = flow.predictor.encode(*endpoints)
    fractions = np.linspace(0, 1, _GRID_COLUMN_COUNT)
    grid_rows = []
    for start in range(len(z)):
        end = (start + 1) % len(z)
        path = z[start] + fractions[:, None] * (z[end] - z[start])
        condition = endpoints.condition[np.where(fractions > 0.5, end, start)]
        grid_rows.append(flow.predictor.decode(path, condition))
    text = "Straight lines in latent space between held-out images."
    return Section("Interpolations", text, [_embed_grid(schema, "The ends are real", *grid_rows)])


def _build_inpainting_section(flow: Flow, schema: ImageSchema, held_out: Batch) -> Section:
    x, condition = held_out.take(np.arange(len(MASK_NAMES)) % len(held_out.x))
    mask = np.concatenate([resolve_mask(name, x[:1].shape, seed=0) for name in MASK_NAMES])
    inpainted = flow.predictor.inpaint(x, mask, condition, make_row_seeds(0, len(x)))
    masked = np.where(mask, schema.maximum / 2, x)
    grid = _embed_grid(schema, "Masked in gray, inpainted, and real", masked, inpainted, x)
    text = f"The paper's ten masks, from the left: {', '.join(MASK_NAMES)}."
    return Section("Inpainting", text, [grid])


def _build_extremes_section(flow: Flow, schema: ImageSchema, held_out: Batch) -> Section:
    sorted_images = held_out.x[np.argsort(flow.predictor.log_prob(*held_out))]
    grids = [
        _embed_grid(schema, "Most likely", sorted_images[::-1][:_GRID_COLUMN_COUNT]),
        _embed_grid(schema, "Least likely", sorted_images[:_GRID_COLUMN_COUNT]),
    ]
    return Section("Extremes", f"Among {len(sorted_images):,} held-out images.", grids)


def build_sections(flow: Flow, schema: ImageSchema, splits: DataSplits | None) -> list[Section]:
    """Return the sections on images. Without `splits`, those that show real images are omitted."""
    sections = [
        _build_sample_section(flow, schema, splits),
        *([] if flow.model.architecture.is_pyramid else [_build_spectrum_section(flow)]),
        _build_sphere_section(flow, schema, select_conditions(schema, splits)),
    ]
    if splits is not None:
        held_out = select_held_out_rows(splits, _HELD_OUT_IMAGE_COUNT)
        sections += [
            _build_interpolation_section(flow, schema, held_out),
            _build_inpainting_section(flow, schema, held_out),
            _build_extremes_section(flow, schema, held_out),
        ]
    return sections
