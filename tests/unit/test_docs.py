import re

import pytest
from support.cli import ROOT

from dlstrata.gpus import matrix, support
from dlstrata.stacks import catalog, loader

PAGE = (ROOT / "docs/stacks.md").read_text()


def row(file):
    found = matrix.describe(file)
    backends, versions = found["backends"], found["versions"]
    cells = [
        f"`{found['name']}`" + " (needs `--base`)" * found["needs_base"],
        found["python"],
        found["driver"],
        "<br>".join(
            matrix.label(b, versions[b])
            + (f", Keras {versions[b]['keras']}" if "keras" in versions[b] else "")
            for b in backends
        ),
        "<br>".join(support.describe(found["gpus"][b]) for b in backends),
        ", ".join(found["verified"]),
    ]
    return f"| {' | '.join(cells)} |"


def test_the_matrix_is_the_measured_one():
    expected = [row(file) for file in catalog.shipped()]
    assert re.findall(r"^\| `(?:cuda\d|pytorch-).*", PAGE, re.MULTILINE) == expected, "\n".join(expected)


@pytest.mark.parametrize("text", re.findall(r"```toml\n(.*?)```", PAGE, re.DOTALL))
def test_the_examples_are_stacks(tmp_path, text):
    (tmp_path / "mine.toml").write_text(text)
    assert any(layer.wheels for layer in loader.load(tmp_path / "mine.toml").stack.layers.values())


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize(
    "page", [*sorted(ROOT.glob("*.md")), *sorted(ROOT.glob("docs/*.md"))], ids=lambda page: page.name
)
def test_every_link_leads_somewhere(page):
    for name, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / name if name else page
        assert target.exists() and (not anchor or anchor in anchors(target)), f"{name}#{anchor}"


def test_troubleshooting_quotes_real_messages():
    source = "".join(
        path.read_text() for top in ("src", "images/runtime") for path in (ROOT / top).rglob("*.py")
    )
    quoted = re.findall(r"^\| `([^`]+)`", (ROOT / "docs/troubleshooting.md").read_text(), re.MULTILINE)
    assert quoted and [message for message in quoted if message not in source] == []
