"""A reader can reach every page, and no link leads nowhere."""

import re
from functools import cache
from pathlib import Path
from urllib.parse import urlsplit

import pytest
from markdown_it import MarkdownIt

ROOT = Path(__file__).parents[1]
INDEX = ROOT / "docs/README.md"
PAGES = sorted(INDEX.parent.glob("*.md"))


@cache
def tokens(page):
    return MarkdownIt().enable("table").parse(page.read_text())


def links(page):
    """The file and the anchor of each link or image that stays in the repository."""
    for block in tokens(page):
        for token in block.children or ():
            url = urlsplit(token.attrGet("href") or token.attrGet("src") or "")
            if not url.scheme and (url.path or url.fragment):
                yield (page.parent / (url.path or page.name)).resolve(), url.fragment


def anchors(page):
    """As GitHub spells them."""
    blocks = tokens(page)
    titles = (blocks[n + 1].content for n, b in enumerate(blocks) if b.type == "heading_open")
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}


@pytest.mark.parametrize("page", [ROOT / "README.md", *PAGES], ids=lambda page: page.name)
def test_every_link_leads_to_a_file_and_a_heading(page):
    broken = [
        f"{file.name}#{anchor}"
        for file, anchor in links(page)
        if not file.exists() or (anchor and anchor not in anchors(file))
    ]
    assert broken == []


def test_the_index_lists_every_page():
    listed = {file.name for file, _ in links(INDEX)}
    assert {page.name for page in PAGES} - listed == {INDEX.name}
