import pytest

from nice_tf import InputError
from nice_tf.core.errors import use_command_line_syntax
from tests.data.samples import CLEAN_CSV, read_csv_text

AMBIGUOUS_NUMBERS_CSV = "a;b\n" + "1;1,200\n2;3,400\n" * 4


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (
            CLEAN_CSV.replace("kind\n", "kind\nEUR,pieces,day,name\n"),
            "line 2, column 'amount': 'EUR' is not a number",
        ),
        (CLEAN_CSV.replace("0.5,", "#DIV/0!,"), "line 4, column 'amount': '#DIV/0!'"),
        (CLEAN_CSV.replace("0.5,", "inf,"), "infinite"),
        (CLEAN_CSV.replace("2023-12-31", "2023-13-31"), "line 4, column 'when'.*not a date"),
        ("a,b\n" + "1,01/02/2024\n2,03/04/2024\n" * 4, "day or the month first"),
    ],
)
def test_parser_rejects_invalid_or_ambiguous_cell(text, message):
    with pytest.raises(InputError, match=message):
        read_csv_text(text)


def test_parser_names_decimal_option_in_syntax_of_caller():
    with pytest.raises(InputError, match="decimal='point' or decimal='comma'"):
        read_csv_text(AMBIGUOUS_NUMBERS_CSV)
    with use_command_line_syntax(), pytest.raises(InputError, match="--decimal point"):
        read_csv_text(AMBIGUOUS_NUMBERS_CSV)


def test_parser_applies_explicit_formats():
    splits = read_csv_text(
        "a;b;c\n" + "1;1,200;01/02/2024\n2;3,400;03/04/2024\n" * 4,
        decimal="comma",
        date_format="%d/%m/%Y",
        kind={"A": "category"},
    )
    a, b, c = splits.schema.columns
    assert (a.categories, b.maximum, c.minimum) == ((1, 2), 3.4, 19_754)
