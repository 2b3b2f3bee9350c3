from nice_tf.queries.tensor_names import make_tensor_names


def test_make_tensor_names_gives_distinct_valid_names():
    expected = {
        "a b": "a_b__",
        "a_b": "a_b",
        "A_B": "A_B_",
        "1st": "column_1st",
        "é": "e",
        "b64": "b64_",
        "in_bytes": "in_bytes_",
        "?": "column_8",
        "class": "class_",
        "fLength": "fLength",
    }
    assert make_tensor_names(list(expected)) == expected
