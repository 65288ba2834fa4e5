"""Every relative link in the manual leads to a file, and to a heading in it if it names one."""

import re
from pathlib import Path
from urllib.parse import unquote, urlsplit

import pytest
from markdown_it import MarkdownIt

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]


def parse(page):
    return MarkdownIt().enable("table").parse(page.read_text(encoding="utf-8"))


def anchors(page):
    """As GitHub makes them from the headings."""
    tokens = parse(page)
    headings = [tokens[n + 1] for n, token in enumerate(tokens) if token.type == "heading_open"]
    texts = ("".join(child.content for child in heading.children) for heading in headings)
    return {re.sub(r"[^\w -]", "", text.lower()).replace(" ", "-") for text in texts}


def broken_links(page):
    children = (child for token in parse(page) for child in token.children or ())
    links = filter(None, (child.attrGet("href") or child.attrGet("src") for child in children))
    for link in links:
        parts = urlsplit(link)
        if parts.scheme:
            continue
        target = page.parent / unquote(parts.path) if parts.path else page
        if not target.exists() or (parts.fragment and parts.fragment not in anchors(target)):
            yield link


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links_resolve(page):
    assert not list(broken_links(page))


def test_a_missing_file_picture_or_heading_is_found(tmp_path):
    page = tmp_path / "a.md"
    page.write_text(
        "# 1. `It's` here\n\n[a](#1-its-here) [b](a.md#gone) [c](b.md) ![d](d.svg) `[e](code.md)`"
    )
    assert list(broken_links(page)) == ["a.md#gone", "b.md", "d.svg"]
