import re
from urllib.parse import unquote, urlsplit

import pytest
from markdown_it import MarkdownIt

from tests.manual.samples import PAGES, ROOT


def parse(page):
    return MarkdownIt().enable("table").parse(page.read_text("utf-8"))


def links(page):
    spans = (span for token in parse(page) for span in token.children or ())
    return [span.attrs.get("href") or span.attrs["src"] for span in spans if span.type in ("link_open", "image")]


def anchors(page):
    """As GitHub names them: the heading in lower case, without punctuation, and with hyphens for spaces."""
    tokens = parse(page)
    headings = (tokens[index + 1] for index, token in enumerate(tokens) if token.type == "heading_open")
    titles = ("".join(span.content for span in heading.children) for heading in headings)
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}


def broken_links(page):
    broken = []
    for link in links(page):
        url = urlsplit(link)
        if url.scheme:
            continue
        target = page.parent / unquote(url.path) if url.path else page
        if not target.exists() or (url.fragment and unquote(url.fragment) not in anchors(target)):
            broken.append(link)
    return broken


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.relative_to(ROOT).as_posix())
def test_the_relative_links_of_a_page_resolve(page):
    assert broken_links(page) == []


def test_a_missing_file_or_heading_is_found(tmp_path):
    (tmp_path / "other.md").write_text("## What `--ray local` exposes\n\n```sh\n# comment\n```\n")
    good = ["other.md", "other.md#what---ray-local-exposes", "#page", "https://example.org/#x"]
    bad = ["absent.md", "other.md#page", "other.md#comment", "#absent"]
    page = tmp_path / "page.md"
    page.write_text("# Page\n\n" + " ".join(f"[text]({link})" for link in good + bad) + " ![plot](absent.svg)")
    assert broken_links(page) == [*bad, "absent.svg"]
