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

import yaml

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
    for path, parse in _settings_files():
        try:
            values += _registry_values(parse(Path(path).read_text("utf-8-sig")))
        except (OSError, ValueError, configparser.Error, yaml.YAMLError):
            continue  # its package manager cannot read it either
    return [f"https://{host}" for host in USUAL.split()] + URL.findall(" ".join(values))


def _settings_files() -> Iterator[tuple[str, Callable[[str], Any]]]:
    variable, home = os.environ.get, Path.home()
    config = variable("XDG_CONFIG_HOME") or f"{home}/.config"
    folders = [config, "/etc", *(variable("XDG_CONFIG_DIRS") or "/etc/xdg").split(":")]
    cargo = variable("CARGO_HOME") or f"{home}/.cargo"
    files: dict[Callable[[str], Any], list[str | None]] = {
        _parse_ini: [variable("PIP_CONFIG_FILE"), "/etc/pip.conf", f"{home}/.pip/pip.conf"]
        + [f"{folder}/pip/pip.conf" for folder in folders],
        tomllib.loads: [variable("UV_CONFIG_FILE"), f"{cargo}/config.toml", f"{cargo}/config"]
        + [f"{folder}/uv/uv.toml" for folder in folders],
        _parse_lines: [
            variable("NPM_CONFIG_USERCONFIG") or variable("npm_config_userconfig") or f"{home}/.npmrc",
            variable("NPM_CONFIG_GLOBALCONFIG"),
            *("/etc/npmrc", "/usr/etc/npmrc", "/usr/local/etc/npmrc", f"{home}/.yarnrc", f"{config}/go/env"),
        ],
        yaml.safe_load: [
            variable("CONDARC"),
            "/etc/conda/.condarc",
            f"{home}/.condarc",
            f"{home}/.yarnrc.yml",
        ],
    }
    return ((path, parse) for parse, paths in files.items() for path in paths if path)


def _parse_ini(text: str) -> dict[str, dict[str, str]]:
    parser = configparser.RawConfigParser(strict=False)
    parser.read_string(text)
    return {name: dict(section) for name, section in parser.items()}


def _parse_lines(text: str) -> dict[str, str]:
    """Read `name=value` or `name value` from each line that is not a comment."""
    return dict(re.findall(r'^[ \t]*"?([^\s=#;"]+)"?[ \t=]+(.*)', text, re.MULTILINE))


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
