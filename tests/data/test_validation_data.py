"""Validation data that the user supplies."""

import numpy as np
import pytest

from nice_tf.core.errors import InputError
from nice_tf.core.options import TrainOptions
from nice_tf.modality import read_training_data
from tests.support import DIGITS, LABELS, make_shop_table

TRAIN, VALIDATION = make_shop_table(100), make_shop_table(30, seed=1)


def read_splits(data, validation_data=None, **options):
    return read_training_data(data, TrainOptions(**options), validation_data=validation_data)


def test_validation_file_replaces_split_and_matches_columns_by_name():
    VALIDATION[VALIDATION.columns[::-1]].to_csv("validation.csv", index=False, sep=";")
    splits = read_splits(TRAIN, validation="validation.csv", test_share=0.0)
    assert len(splits.train) == 100
    assert sorted(splits.validation.x[:, 0]) == sorted(VALIDATION["size"])
    assert splits.fingerprint != read_splits(TRAIN, VALIDATION[1:], test_share=0.0).fingerprint


def test_new_category_counts_as_missing_and_stays_out_of_schema():
    splits = read_splits(TRAIN, VALIDATION.assign(**{"class": "new"}))
    assert splits.schema == read_splits(TRAIN).schema
    assert np.isnan(splits.validation.x[:, 4]).all()
    assert any("30 validation cells" in note for note in splits.notes)


def test_weight_column_applies_where_validation_data_has_it():
    splits = read_splits(TRAIN, VALIDATION, weight="size")
    assert sorted(splits.validation_weights) == sorted(VALIDATION["size"])
    splits = read_splits(TRAIN, VALIDATION.drop(columns="size"), weight="size")
    assert splits.validation_weights is None


def test_keras_tuple_gives_labels_and_weights():
    data = (DIGITS[:50] + 0.2, LABELS[:50], LABELS[:50])
    splits = read_splits((DIGITS, LABELS), data, condition=("label",))
    np.testing.assert_array_equal(splits.validation_weights, splits.validation.condition[:, 0])
    assert splits.validation.x.sum() == DIGITS[:50][LABELS[:50] > 0].sum()


@pytest.mark.parametrize(
    ("data", "validation_data", "message"),
    [
        (TRAIN, VALIDATION.drop(columns="day"), "no column 'day'"),
        (TRAIN, VALIDATION[:0], "no rows"),
        (TRAIN, DIGITS, "holds images"),
        (TRAIN, (VALIDATION, None, [1, 2]), "2 values for 30 rows"),
        (TRAIN, (1, 2, 3, 4), "tuple of 4 items"),
        (DIGITS, DIGITS[:, :4], "shape"),
    ],
)
def test_invalid_validation_data_is_rejected(data, validation_data, message):
    with pytest.raises(InputError, match=f"validation data cannot be used.*{message}"):
        read_splits(data, validation_data)
