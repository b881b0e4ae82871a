"""The snippets and links of the README and the docs."""

import re

from package import ROOT

PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").glob("*.md"))]


def get_snippet(page, heading):
    """Return the first block of code under a heading."""
    text = (ROOT / "docs" / page).read_text(encoding="utf-8")
    return re.search(rf"^#+ {re.escape(heading)}\n.*?```\w+\n(.*?)```", text, re.DOTALL | re.MULTILINE)[1]


def get_links(page):
    return re.findall(r"\]\(([^)]+)\)", page.read_text(encoding="utf-8"))


def get_anchors(page):
    headings = re.findall(r"^#+ (.+)", page.read_text(encoding="utf-8"), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}
