"""Every link works in the plain files, as a code host shows them. The site's build checks the site's links."""

import itertools
import re
from functools import cache
from urllib.parse import unquote, urlsplit

import pytest
from markdown_it import MarkdownIt

from support import ROOT
from support.pages import PAGES

SOURCES = ["middleware", "triggers", "offline", "examples"]


@cache
def tokens_of(page):
    return MarkdownIt().enable("table").parse(page.read_text("utf-8"))


def anchors_of(page):
    tokens = tokens_of(page)
    anchors = []
    for opening, heading in itertools.pairwise(tokens):
        if opening.type == "heading_open":
            text = "".join(child.content for child in heading.children)
            anchors.append(re.sub(r"[^\w -]", "", text.lower()).replace(" ", "-"))
    return anchors


def links_of(page):
    for block in tokens_of(page):
        for token in [block, *(block.children or [])]:
            if token.type in ("html_block", "html_inline"):
                yield from re.findall(r'(?:href|src)="(.*?)"', token.content)
            elif token.type in ("link_open", "image"):
                yield token.attrs.get("href") or token.attrs["src"]


def is_broken(link, page):
    parts = urlsplit(link)
    if parts.scheme:  # no test uses the network
        return False
    target = page.parent / unquote(parts.path) if parts.path else page
    if not target.exists():
        return True
    # A code host and the site number equal headings differently, so a link must name a single one.
    return bool(parts.fragment) and anchors_of(target).count(unquote(parts.fragment)) != 1


def broken_links(page):
    return [link for link in links_of(page) if is_broken(link, page)]


def test_no_page_has_a_broken_link():
    assert {str(page.relative_to(ROOT)): broken for page in PAGES if (broken := broken_links(page))} == {}


def test_the_pages_that_the_source_names_exist():
    files = [file for folder in SOURCES for file in (ROOT / folder).rglob("*.py")]
    named = {page for file in files for page in re.findall(r"docs/[\w/-]+\.md", file.read_text("utf-8"))}
    assert [page for page in named if not (ROOT / page).exists()] == []


@pytest.mark.parametrize(
    "link", ["[a](absent.md)", "[a](#absent)", "[a](#twice)", "![a](absent.svg)", '<img src="absent.svg">']
)
def test_each_kind_of_broken_link_is_noticed(tmp_path, link):
    page = tmp_path / "page.md"
    page.write_text(f"# The `A.b` page\n## Twice\n## Twice\n\n[sound](page.md#the-ab-page)\n\n{link}\n")
    assert len(broken_links(page)) == 1
