"""The connection test that the set-up page and `retinue doctor` share."""

from asgiref.sync import async_to_sync

from sessions_app.llm.connection_check import check_endpoint
from sessions_app.llm.types import Endpoint

from .registry import built_in_tools


def check_model(endpoint: Endpoint) -> None:
    """Raise ProviderError unless the model accepts every built-in tool, and calls one."""
    async_to_sync(check_endpoint)(endpoint, [tool.spec for tool in built_in_tools().values()])
