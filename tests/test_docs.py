"""The manual's examples run, and its links resolve.

The Python blocks of a page run in order, in one namespace. A block is skipped if the comment
``<!-- not run -->`` comes before it.
"""

import doctest
import json
import re
from importlib import import_module
from pathlib import Path

import matplotlib.pyplot as plt
import pytest

ROOT = Path(__file__).parents[1]
README = ROOT / "README.md"
PAGES = [README, *sorted(ROOT.glob("docs/*.md"))]
NOTEBOOKS = sorted(ROOT.glob("notebooks/*.ipynb"))
DOCTEST_MODULES = [
    path for path in sorted(ROOT.glob("first_py/**/*.py")) if b">>> " in path.read_bytes()
]

CODE_BLOCK_PATTERN = re.compile(
    r"(?P<skip><!-- not run -->\s*)?^```(?P<language>\w*)\n(?P<body>.*?)^```$", re.M | re.S
)


def parametrize_paths(paths):
    return pytest.mark.parametrize("path", paths, ids=lambda path: path.name)


def read_text(path):
    return path.read_text(encoding="utf-8")


def find_code_blocks(path, language):
    """Yield the line offset and the text of each code block in `path` that is in `language`."""
    text = read_text(path)
    for match in CODE_BLOCK_PATTERN.finditer(text):
        if match["language"] == language and not match["skip"]:
            yield text.count("\n", 0, match.start("body")), match["body"]


def run_examples(path):
    namespace = {"__name__": "__main__"}
    for line_offset, code in find_code_blocks(path, "python"):
        # The padding makes a traceback report the line number in the page.
        exec(compile("\n" * line_offset + code, str(path), "exec"), namespace)


def read_prose(path):
    return CODE_BLOCK_PATTERN.sub("", read_text(path))


def find_anchors(path):
    headings = re.findall(r"^#+ (.*)", read_prose(path), re.M)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def is_valid_link(link, page):
    name, _, anchor = link.partition("#")
    target = page.parent / name if name else page
    return target.exists() and (
        not anchor or target.suffix != ".md" or anchor in find_anchors(target)
    )


@pytest.fixture(autouse=True)
def use_temporary_directory_and_headless_backend(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    plt.switch_backend("agg")
    yield
    plt.close("all")


@parametrize_paths(
    [page for page in PAGES if page != README and any(find_code_blocks(page, "python"))]
)
def test_examples_run(path):
    run_examples(path)


def test_readme_output_matches_its_examples(capsys):
    run_examples(README)
    (expected_output,) = (text for _, text in find_code_blocks(README, "text"))
    assert capsys.readouterr().out == expected_output


@parametrize_paths(DOCTEST_MODULES)
def test_doctests_pass(path):
    name = ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__")
    results = doctest.testmod(import_module(name), verbose=False)
    assert results.attempted > 0
    assert results.failed == 0


@parametrize_paths(PAGES)
def test_relative_links_resolve(path):
    links = re.findall(r"\]\((?!\w+:)([^)\s]+)\)", re.sub(r"`[^`]*`", "", read_prose(path)))
    assert [link for link in links if not is_valid_link(link, path)] == []


@parametrize_paths(NOTEBOOKS)
def test_notebook_ran_in_order_without_errors_or_warnings(path):
    cells = [cell for cell in json.loads(read_text(path))["cells"] if cell["cell_type"] == "code"]
    assert [cell["execution_count"] for cell in cells] == list(range(1, len(cells) + 1))
    outputs = [output for cell in cells for output in cell["outputs"]]
    assert outputs
    # Errors and warnings show the paths of the machine that ran the notebook.
    assert [output for output in outputs if output["output_type"] == "error"] == []
    assert [output for output in outputs if output.get("name") == "stderr"] == []
