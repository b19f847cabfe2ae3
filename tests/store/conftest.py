import pytest

from galpipe.store.ingest import ingest
from galpipe.store.request import Request
from tests.catalog.trees import write_tree


@pytest.fixture
def raw(tmp_path):
    """Five simulations, in two blocks."""
    return write_tree(tmp_path / "raw tree", [0, 1, 2, 40, 41])


@pytest.fixture
def work(tmp_path):
    return tmp_path / "work [1]"


@pytest.fixture
def ingested(raw, work):
    """Ingest in this process, and return what was said."""

    def call(source=raw, **options):
        said = []
        ingest(Request(source, work, **options), notify=said.append)
        return "\n".join(said)

    return call
