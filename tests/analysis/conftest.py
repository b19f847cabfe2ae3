import pytest

from tests.analysis.planted import finished_campaign


@pytest.fixture
def planted(tmp_path_factory):
    return finished_campaign(tmp_path_factory.getbasetemp())
