"""The package registries that the entry `registries` stands for.

Only the environment and the machine's own settings are read. A workspace's are not, as agents can write them.
"""

import configparser
import os
import re
import tomllib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

USUAL = """pypi.org files.pythonhosted.org registry.npmjs.org registry.yarnpkg.com repo.yarnpkg.com jsr.io
    npm.jsr.io crates.io index.crates.io static.crates.io proxy.golang.org sum.golang.org rubygems.org
    index.rubygems.org repo.maven.apache.org repo1.maven.org plugins.gradle.org plugins-artifacts.gradle.org
    api.nuget.org repo.packagist.org conda.anaconda.org repo.anaconda.com pub.dev repo.hex.pm
    cloud.r-project.org cran.r-project.org"""
VARIABLES = re.compile(
    r"(PIP|UV)_((EXTRA_)?INDEX_URL|FIND_LINKS)|UV_(DEFAULT_)?INDEX|(NPM_CONFIG|YARN|COREPACK_NPM)_REGISTRY"
    r"|YARN_NPM_REGISTRY_SERVER|GOPROXY|CARGO_REGISTRIES_\w+_INDEX|CONDA_(CHANNELS|CHANNEL_ALIAS)",
    re.IGNORECASE,
)
# The settings that name a registry. Others hold URLs too, such as a proxy's, which must not be allowed.
SETTINGS = re.compile(
    r"((extra[-_])?index[-_]url|find[-_]links|index|(.*:)?registry|npmRegistryServer|GOPROXY"
    r"|(default_|custom_)?channels|channel_alias)"
)
URL = re.compile(r"https?://[^\s,|'\"]+")


def registry_urls() -> list[str]:
    """The usual registries, and those that this machine's package managers are set to use."""
    values = [value for name, value in os.environ.items() if VARIABLES.fullmatch(name)]
    for manager in settings_paths():
        values += _registry_values(list(read_settings(manager)))
    return [f"https://{host}" for host in USUAL.split()] + URL.findall(" ".join(values))


def settings_paths() -> dict[str, list[str]]:
    """The files in which each package manager may have the machine's settings, the one that wins first."""
    variable, home = os.environ.get, Path.home()
    config = variable("XDG_CONFIG_HOME") or f"{home}/.config"
    system = [*(variable("XDG_CONFIG_DIRS") or "/etc/xdg").split(":"), "/etc"]
    cargo = variable("CARGO_HOME") or f"{home}/.cargo"
    paths: dict[str, list[str | None]] = {
        "pip": [
            variable("PIP_CONFIG_FILE"),
            f"{config}/pip/pip.conf",
            f"{home}/.pip/pip.conf",
            "/etc/pip.conf",
        ]
        + [f"{folder}/pip/pip.conf" for folder in system],
        "uv": [variable("UV_CONFIG_FILE"), *(f"{folder}/uv/uv.toml" for folder in (config, *system))],
        "npm": [
            variable("NPM_CONFIG_USERCONFIG") or variable("npm_config_userconfig") or f"{home}/.npmrc",
            variable("NPM_CONFIG_GLOBALCONFIG"),
            *("/usr/local/etc/npmrc", "/usr/etc/npmrc", "/etc/npmrc"),
        ],
        "yarn": [f"{home}/.yarnrc"],
        "yarn-berry": [f"{home}/.yarnrc.yml"],
        "cargo": [f"{cargo}/config", f"{cargo}/config.toml"],
        "conda": [variable("CONDARC"), f"{home}/.condarc", "/etc/conda/.condarc"],
        "go": [f"{config}/go/env"],
    }
    return {manager: [path for path in candidates if path] for manager, candidates in paths.items()}


def read_settings(manager: str) -> Iterator[Any]:
    """What each of that manager's files holds, the one that wins first."""
    parse = PARSERS.get(manager, _parse_lines)
    for path in settings_paths()[manager]:
        try:
            yield parse(Path(path).read_text("utf-8-sig"))
        except (OSError, ValueError, configparser.Error):
            continue  # its package manager cannot read it either


def _parse_ini(text: str) -> dict[str, dict[str, str]]:
    parser = configparser.RawConfigParser(strict=False)
    parser.read_string(text)
    return {name: dict(section) for name, section in parser.items()}


def _parse_yaml(text: str) -> Any:
    import yaml  # which is slow to load, and seldom needed

    try:
        return yaml.safe_load(text)
    except yaml.YAMLError as error:
        raise ValueError(error) from None


def _parse_lines(text: str) -> dict[str, str]:
    """Read `name=value` or `name value` from each line that is not a comment."""
    return dict(re.findall(r'^[ \t]*"?([^\s=#;"]+)"?[ \t=]+(.*)', text, re.MULTILINE))


PARSERS: dict[str, Callable[[str], Any]] = {
    "pip": _parse_ini,
    "uv": tomllib.loads,
    "cargo": tomllib.loads,
    "conda": _parse_yaml,
    "yarn-berry": _parse_yaml,
}


def _registry_values(settings: Any, is_registry: bool = False) -> Iterator[str]:
    """The strings that lie, at any depth, under one of SETTINGS."""
    if isinstance(settings, dict):
        for name, value in settings.items():
            if name != "publish-url":
                yield from _registry_values(value, is_registry or bool(SETTINGS.fullmatch(str(name))))
    elif isinstance(settings, list):
        for value in settings:
            yield from _registry_values(value, is_registry)
    elif is_registry and isinstance(settings, str):
        yield settings
