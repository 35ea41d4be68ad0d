import pytest

from tests.runner.conftest import connect, launch  # noqa: F401 (fixtures)


@pytest.fixture(params=["CLOUD", "LOCAL"])
async def place(request, api, member, connect):  # noqa: F811
    """A client, and the options of a session in `workspace`: on the server, or behind a runner."""
    if request.param == "CLOUD":
        return api, {}
    await connect().connected()
    return member, {"execution_mode": "LOCAL"}
