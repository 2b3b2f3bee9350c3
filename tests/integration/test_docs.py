"""Every `sh` and `python` block of the manual is run, in order, in one scratch copy of the project.

A `json` block is the response to the `curl` line above it: "..." stands for the rest of a list,
and numbers, which differ a little between machines, need only be near. A block
that cannot be run has `<!-- not run: why -->` above it.
"""

import json
import os
import re
import runpy
import shlex
import shutil
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import pytest

from tests.support import ROOT, start_dev_server

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md")), ROOT / "export/README.md"]
API_PAGE = ROOT / "docs/api.md"
BLOCK = re.compile(r"(<!-- not run: [^\n]+ -->\n)?```(\w*)\n(.*?)```", re.DOTALL)


def matches_documented(response, expected):
    if isinstance(expected, dict):
        return response.keys() == expected.keys() and all(
            matches_documented(response[key], expected[key]) for key in expected
        )
    if isinstance(expected, list):
        if expected[-1] == "...":
            response, expected = response[: len(expected) - 1], expected[:-1]
        return len(response) == len(expected) and all(
            map(matches_documented, response, expected, strict=True)
        )
    return response == (
        pytest.approx(expected, rel=0.15, abs=0.25) if isinstance(expected, float) else expected
    )


@pytest.mark.extended
def test_code_blocks_run_and_give_documented_responses(run_cli):
    for name in ("serve_config", "export"):
        shutil.copytree(
            ROOT / name,
            name,
            ignore=lambda _, names: [
                name for name in names if name[0].isdigit() or name == "digits"
            ],
        )
    server_url, response, pending_response_count = "", None, 0
    with ExitStack() as stack:
        for page in (page for page in PAGES if page != API_PAGE):
            namespace = {}
            for reason, language, code in BLOCK.findall(page.read_text("utf-8")):
                assert language in ("sh", "python", "json", "text"), page
                if reason or language == "text":
                    continue
                if language == "python":
                    exec(code.replace("http://localhost:8501", server_url), namespace)
                    continue
                if language == "json":
                    assert matches_documented(response, json.loads(code)), (page, response)
                    pending_response_count -= 1
                    continue
                for line in code.replace("\\\n", "").splitlines():
                    line = line.replace("http://localhost:8501", server_url)
                    words = shlex.split(
                        re.sub(r"^(uv run )?(python )?train\.py", "nice-tf train", line),
                        comments=True,
                    )
                    words = words[2:] if words[:2] == ["uv", "run"] else words
                    if words == ["nice-tf", "serve"]:
                        stack.close()  # A new server has loaded every model once it is ready.
                        server_url = stack.enter_context(start_dev_server("export"))
                    elif words[0] == "nice-tf":
                        exit_code, _, message = run_cli(*words[1:])
                        assert exit_code == 0, (line, message)
                    elif words[0] == "python":
                        subprocess.run([sys.executable, *words[1:]], check=True)
                    elif words != ["pytest"]:  # Which is running.
                        assert words[0] == "curl", line
                        response = json.loads(
                            subprocess.run(words, check=True, capture_output=True).stdout
                        )
                        pending_response_count += 1
    assert not pending_response_count, "a curl line has no documented response"
    assert os.path.exists("runs/digits/samples.png")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_relative_links_exist(page):
    for target in re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text("utf-8")):
        assert (Path(page).parent / target).exists(), target


def test_api_reference_matches_docstrings():
    expected = runpy.run_path(ROOT / "docs/generate_api.py")["render_api"]()
    assert API_PAGE.read_text("utf-8") == expected, "Run `python docs/generate_api.py`."
