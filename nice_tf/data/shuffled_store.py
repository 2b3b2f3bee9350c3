"""An external shuffle: rows in random order, in memory or on disk.

Rows are buffered into blocks of `BLOCK_BYTES`. Each block is shuffled, and all but the first are
written to a temporary file. Any slice of a block is then a random sample of that block, so a shard
made of one slice from each block is a random sample of all rows, however the source was sorted.
Reading a shard needs no seeks to single rows.
"""

import math
import tempfile
import weakref
import zlib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import IO, NamedTuple

import numpy as np

from nice_tf.data.schema import Batch

BLOCK_BYTES = 64 * 2**20


class WeightedBatch(NamedTuple):
    """The fields of a `Batch`, and its rows' positive float64 `[row_count]` weights."""

    x: np.ndarray
    condition: np.ndarray
    weights: np.ndarray


class _DiskArray:
    """An array appended to a file. Each read maps it anew, so that no pages stay resident."""

    def __init__(self, file: IO[bytes], array: np.ndarray) -> None:
        self._file = file
        self._dtype, self._shape, self._offset = array.dtype, array.shape, file.seek(0, 2)
        file.write(array.data)
        file.flush()

    def __getitem__(self, rows: slice) -> np.ndarray:
        return np.array(np.memmap(self._file, self._dtype, "r", self._offset, self._shape)[rows])


class _BlockSlice(NamedTuple):
    """The rows from `start` to `stop` of one shuffled block."""

    x: np.ndarray | _DiskArray
    condition: np.ndarray | _DiskArray
    start: int
    stop: int
    weights: np.ndarray | None = None

    def select_range(self, start_fraction: float, stop_fraction: float) -> _BlockSlice:
        row_count = self.stop - self.start
        return self._replace(
            start=self.start + round(start_fraction * row_count),
            stop=self.start + round(stop_fraction * row_count),
        )

    def load(self) -> Batch:
        return Batch(self.x[self.start : self.stop], self.condition[self.start : self.stop])


@dataclass(frozen=True)
class ShuffledRowStore:
    """Rows in random order, built by `shuffle_rows`. Iterating yields one `Batch` per shard.

    Attributes:
        block_slices: This store's part of each block.
        bytes_per_row: The size of one row of `Batch.x`.
        checksum: The CRC-32 of all shuffled rows. Splits and shards inherit it.
    """

    block_slices: list[_BlockSlice]
    bytes_per_row: int
    checksum: int

    def __len__(self) -> int:
        return sum(block.stop - block.start for block in self.block_slices)

    def __iter__(self) -> Iterator[Batch]:
        return (shard.load() for shard in self.make_shards() if len(shard))

    def split(self, count: int) -> tuple[ShuffledRowStore, ShuffledRowStore]:
        """Return `count` random rows, up to rounding in each block, and the remaining rows."""
        fraction = min(1.0, count / max(1, len(self)))
        return self._select_range(0, fraction), self._select_range(fraction, 1)

    def make_shards(self) -> list[ShuffledRowStore]:
        """Partition the rows into random subsets of up to about `BLOCK_BYTES`."""
        shard_count = max(1, math.ceil(len(self) * self.bytes_per_row / BLOCK_BYTES))
        return [
            self._select_range(index / shard_count, (index + 1) / shard_count)
            for index in range(shard_count)
        ]

    def load(self) -> Batch:
        """Read every row into memory."""
        return Batch.concatenate([block.load() for block in self.block_slices])

    def get_weights(self) -> np.ndarray | None:
        """Return the `[row_count]` weights in the order of `load`, or None if there are none."""
        parts = [
            block.weights[block.start : block.stop]
            for block in self.block_slices
            if block.weights is not None
        ]
        return np.concatenate(parts) if parts else None

    def get_weights_by_shard(self) -> list[np.ndarray]:
        """Return the weights of each of `make_shards`, or an empty list if there are none."""
        all_weights = (shard.get_weights() for shard in self.make_shards())
        return [weights for weights in all_weights if weights is not None]

    def sample(self, count: int) -> Batch:
        """Load about `count` random rows, up to `BLOCK_BYTES`. Their weights play no part."""
        max_count = max(1, BLOCK_BYTES // self.bytes_per_row)
        return self.split(min(count, max_count))[0].load()

    def _select_range(self, start_fraction: float, stop_fraction: float) -> ShuffledRowStore:
        slices = [block.select_range(start_fraction, stop_fraction) for block in self.block_slices]
        return replace(self, block_slices=slices)


def _concatenate_fields(batches: list[Batch | WeightedBatch]) -> list[np.ndarray]:
    fields = zip(*batches, strict=True)
    return [parts[0] if len(parts) == 1 else np.concatenate(parts) for parts in fields]


def _iter_blocks(batches: Iterable[Batch | WeightedBatch]) -> Iterator[list[np.ndarray]]:
    pending: list[Batch | WeightedBatch] = []
    for batch in batches:
        if len(batch.x):
            pending.append(batch)
        if sum(part.x.nbytes for part in pending) >= BLOCK_BYTES:
            block, pending = _concatenate_fields(pending), []
            yield block
    if pending:
        yield _concatenate_fields(pending)


def shuffle_rows(batches: Iterable[Batch | WeightedBatch], seed: int) -> ShuffledRowStore:
    """Consume `batches` and return their rows in an order that `seed` determines."""
    rng = np.random.default_rng(seed)
    block_slices: list[_BlockSlice] = []
    bytes_per_row, checksum = 1, 0
    for index, block in enumerate(_iter_blocks(batches)):
        row_count = len(block[0])
        order = rng.permutation(row_count)
        block = [np.ascontiguousarray(array[order]) for array in block]
        for array in block:
            checksum = zlib.crc32(array.ravel().view(np.uint8), checksum)
        bytes_per_row = max(bytes_per_row, block[0][0].nbytes)
        if index == 0:
            block_slices.append(_BlockSlice(block[0], block[1], 0, row_count, *block[2:]))
            continue
        if index == 1:
            file = tempfile.TemporaryFile()  # noqa: SIM115 - the finalizer below closes it
        x, condition = (_DiskArray(file, array) if array.size else array for array in block[:2])
        if index == 1:
            weakref.finalize(x, file.close)
        block_slices.append(_BlockSlice(x, condition, 0, row_count, *block[2:]))
    return ShuffledRowStore(block_slices, bytes_per_row, checksum)
