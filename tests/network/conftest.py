import pytest

from tests.network.sites import running_site


@pytest.fixture
async def site():
    async with running_site() as site:
        yield site


@pytest.fixture
async def other_site():
    async with running_site() as site:
        yield site
