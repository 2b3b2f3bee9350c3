"""A message names an option in the syntax of the interface that the caller uses."""

import ast
import re

import pytest

import nice_tf
from tests.support import DIGITS, ROOT


@pytest.mark.parametrize(
    ("call", "expected_name"),
    [
        (lambda run: run.flow.sample(seed=-1, given={"label": 1}), "seed"),
        (lambda run: run.flow.sample(), "given"),
        (lambda run: run.flow.inpaint(DIGITS[:1], "center", given={"label": 1}), "mask"),
        (lambda run: nice_tf.fit("digits", lr=-1), "lr"),
        (lambda run: nice_tf.fit("digits", mid_dim=16_384, hidden=32), "mid_dim"),
        (lambda run: nice_tf.fit("digits", out=run.run_directory), "resume"),
        (lambda run: nice_tf.fit("digits", export_dir=run.export_directory.parents[1]), "force"),
    ],
)
def test_python_error_names_keyword_instead_of_flag(conditional_image_run, call, expected_name):
    with pytest.raises(nice_tf.InputError, match=rf"`{expected_name}`|{expected_name}=") as caught:
        call(conditional_image_run)
    assert not re.search(r"(?<!\S)--\w", str(caught.value))


def test_no_raise_statement_outside_commands_hardcodes_flag():
    package = ROOT / "nice_tf"
    command_paths = {*package.glob("cli/*.py"), package / "serving/launch.py"}
    messages = [
        (path.name, node.value)
        for path in set(package.rglob("*.py")) - command_paths
        for statement in ast.walk(ast.parse(path.read_text("utf-8")))
        if isinstance(statement, ast.Raise)
        for node in ast.walk(statement)
        if isinstance(node, ast.Constant) and isinstance(node.value, str)
    ]
    assert len(messages) > 100
    assert [message for message in messages if re.search(r"--[a-z]", message[1])] == []
