"""The user for whom a command is run."""

from typing_extensions import TypedDict


class Caller(TypedDict):
    user_id: int  # whose package caches it uses
    username: str
    email: str
    is_operator: bool  # an admin, or on a runner's computer its owner


# For a tool that does not depend on the user, and for a call that release 0.1 stored.
UNKNOWN_CALLER = Caller(user_id=0, username="Retinue", email="", is_operator=False)
