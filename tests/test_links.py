"""Every link within the manual, and every page that the source names, leads somewhere."""

import re

from tests.manual import ROOT

PAGES = [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")]
SOURCES = ("galpipe/**/*.py", "galpipe/**/*.html", "benchmarks/*.py", "jobs/*", "hpc/*", "slurm/*", "surveys/*")


def prose(page):
    return re.sub(r"```.*?```", "", page.read_text(encoding="utf-8"), flags=re.DOTALL)


def anchors(page):
    """Those that the page sets, and those that GitHub makes of its headings."""
    headings = re.findall(r"^#+ (.*)$", prose(page), re.MULTILINE)
    slugs = {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}
    return slugs | set(re.findall(r'<a id="([^"]+)"', prose(page)))


def leads_somewhere(link, source, folder):
    name, _, anchor = link.partition("#")
    target = folder / name if name else source
    return target.exists() and (not anchor or anchor in anchors(target))


def test_links_between_pages():
    links = [(page, link) for page in PAGES for link in re.findall(r'(?:\]\(|src=")(?!https?:)([^)"]+)', prose(page))]
    assert len(links) > 100
    assert [(page.name, link) for page, link in links if not leads_somewhere(link, page, page.parent)] == []


def test_pages_that_the_source_names():
    files = [path for pattern in SOURCES for path in ROOT.glob(pattern)]
    named = [(path, link) for path in files for link in re.findall(r"docs/[\w-]+\.md(?:#[\w-]+)?", path.read_text())]
    assert len(named) > 5
    assert [(path.name, link) for path, link in named if not leads_somewhere(link, path, ROOT)] == []


def test_the_readme_links_to_every_page():
    readme = prose(ROOT / "README.md")
    assert [page.name for page in ROOT.glob("docs/*.md") if f"(docs/{page.name})" not in readme] == []
