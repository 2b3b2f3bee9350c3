import pytest

from nice_tf.models.batch_predictor import split_into_passes


@pytest.mark.parametrize("max_row_count", [1, 7, 100])
def test_split_into_passes_covers_each_row_once(max_row_count):
    for row_count in range(300):
        passes = [range(row_count)[rows] for rows in split_into_passes(row_count, max_row_count)]
        assert [row for rows in passes for row in rows] == list(range(row_count))
        assert max(map(len, passes)) <= max_row_count
        assert all(passes) or row_count == 0
