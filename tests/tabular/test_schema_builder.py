import pytest

from nice_tf import InputError
from nice_tf.data.readers import delimited
from nice_tf.tabular import schema_builder
from tests.data.samples import CLEAN_CSV, count_rows, read_csv_text


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CLEAN_CSV.splitlines()[0], "no rows"),
        ("a,b\n1,2\n", "has 1 rows"),
        (CLEAN_CSV.replace("count", "amount"), "several columns named 'amount'"),
        ("a,b\n" + "1,\n2,\n" * 4, "'b' is empty in every row"),
        ("a,b\n" + "1,x\n" * 8, "nothing to model"),
    ],
)
def test_read_splits_rejects_unusable_table(text, message):
    with pytest.raises(InputError, match=message):
        read_csv_text(text)


def test_schema_covers_categories_and_ranges_of_last_chunk(monkeypatch):
    for module in (delimited, schema_builder):
        monkeypatch.setattr(module, "CHUNK_VALUE_COUNT", 40)
    splits = read_csv_text("a,b\n" + "1,x\n2,y\n" * 100 + "900,z\n")
    a, b = splits.schema.columns
    assert a.maximum == 900
    assert set(b.categories) == {"x", "y", "z"}
    assert count_rows(splits) == 201
