"""Finds what the modules of a package define, so that adding one means adding one file."""

import pkgutil
from collections.abc import Iterator
from importlib import import_module
from types import ModuleType

from .tool import Tool


def modules_of(package: str) -> Iterator[ModuleType]:
    """Import each module of a package, in the order of their names."""
    for found in pkgutil.iter_modules(import_module(package).__path__):
        yield import_module(f"{package}.{found.name}")


def tools_in(*packages: str) -> dict[str, Tool]:
    """The `TOOL` of each module that has one, by name."""
    tools: dict[str, Tool] = {}
    for module in (module for package in packages for module in modules_of(package)):
        if (tool := getattr(module, "TOOL", None)) and tools.setdefault(tool.name, tool) is not tool:
            raise ImportError(f"{module.__name__} defines a second tool called {tool.name}.")
    return tools
