"""The record that says all that Retinue knows of one tool."""

from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum, auto
from functools import cached_property
from typing import Generic, NamedTuple, TypeVar

from pydantic import BaseModel

from sessions_app.llm.types import ToolSpec

from .approval import ApprovalReason, Rights
from .arguments import spec_of
from .labels import Label

A = TypeVar("A", bound=BaseModel)
Handler = TypeVar("Handler")


class Kind(Enum):
    """Where a tool's handler runs, and what a crash in mid-call does. docs/tools.md has their signatures."""

    READ = auto()  # beside the files, quickly, with no effect, so it may be repeated
    SEARCH = auto()  # like READ, but it takes a while, so neighbouring calls run side by side
    WRITE = auto()  # beside the files, at most once, knowing which files the agent has read
    COMMAND = auto()  # beside the files, at most once
    EXTERNAL = auto()  # in the worker, at most once
    STATE = auto()  # in the transaction that saves its result, so exactly once


class Audience(NamedTuple):
    """An agent that might be offered a tool."""

    is_main: bool
    may_write: bool


def to_all(agent: Audience) -> bool:
    return True


def to_writers(agent: Audience) -> bool:
    return agent.may_write


def to_main_agents(agent: Audience) -> bool:
    return agent.is_main


@dataclass(frozen=True, kw_only=True, eq=False)
class Tool(Generic[A, Handler]):
    name: str
    arguments: type[A]
    kind: Kind
    offered: Callable[[Audience], bool]
    approval: Callable[[A, Rights], ApprovalReason | None]  # with no default, so that none is safe by mistake
    label: Label
    handler: Handler
    hosts: Callable[[A], list[str]] | None = None  # for a tool that uses the network: those that a call names
    command: Callable[[A], str] | None = None  # its command line, whose start an approval can remember
    calls: Callable[[A], str] | None = None  # the name of the tool that it calls, for an approval to remember
    role_names: tuple[str, ...] = ()  # what other agents' role files call it, in lower case
    granted_with: str = ""  # a role has this tool if, and only if, it has that one
    holds_results: bool = False  # its answer holds subagents' results, which compaction cuts last

    @cached_property
    def spec(self) -> ToolSpec:
        return spec_of(self.name, self.arguments)
