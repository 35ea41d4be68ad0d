"""The operations by name, which is how they cross to a runner.

An operation is a coroutine in this package that takes a Workspace and then keywords. Its annotations are what
each side checks the other's JSON against. Its name and keywords are stored while a runner is awaited, so a
new keyword needs a default.
"""

from collections.abc import Awaitable, Callable
from functools import cache
from typing import Any, TypeVar

from sessions_app.tooling.discovery import modules_of

Operation = Callable[..., Awaitable[Any]]
Function = TypeVar("Function", bound=Operation)

_operations: dict[str, Operation] = {}


def operation(function: Function) -> Function:
    """Let a server ask a runner for this function."""
    _operations[function.__name__] = function
    return function


@cache
def operations() -> dict[str, Operation]:
    list(modules_of(__package__))
    return _operations
