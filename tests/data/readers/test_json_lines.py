import json
from pathlib import Path

import pytest

from nice_tf import InputError
from tests.data.samples import read_columns, read_splits


def test_open_json_lines_keeps_codes_and_late_keys():
    records = [{"account": 2**70 + index % 2, "zip": "01067"} for index in range(300)]
    records += [{"account": None, "size": 1.125}, {"size": "2,5"}]
    Path("a.jsonl").write_text("\n".join(map(json.dumps, records)))
    account, postcode, size = read_columns("a.jsonl").values()
    assert account.categories == (str(2**70), str(2**70 + 1))
    assert postcode.categories == ("01067",)
    assert (size.minimum, size.maximum) == (1.125, 2.5)


@pytest.mark.parametrize("line", ['{"a": 1},', "[1]", "// comment", "[" * 100_000], ids=len)
def test_open_json_lines_names_invalid_line(line):
    Path("a.jsonl").write_text(f'{{"a": 1}}\n\n{line}\n')
    with pytest.raises(InputError, match=r"line 3: .* is not a JSON object"):
        read_splits("a.jsonl")
