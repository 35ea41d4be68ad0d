"""The machine's registry settings and certificates, as a sandbox is given them: with no passwords.

Only the settings that are listed here pass. They go where each package manager looks last, so that a
project's own settings win.
"""

import json
import os
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import unquote

from sessions_app.common.registries import read_settings
from sessions_app.workspace.files.folder import within

Settings = dict[str, Any]

NPMRC = "/run/retinue/npmrc"
CERTIFICATE_VARIABLES = """SSL_CERT_FILE SSL_CERT_DIR CURL_CA_BUNDLE REQUESTS_CA_BUNDLE NODE_EXTRA_CA_CERTS
    GIT_SSL_CAINFO GIT_SSL_CAPATH NIX_SSL_CERT_FILE AWS_CA_BUNDLE CARGO_HTTP_CAINFO DENO_CERT
    CONDA_SSL_VERIFY"""
PIP = r"(extra[-_])?index[-_]url|find[-_]links|no[-_]index|trusted[-_]host|cert|(default[-_])?timeout|retries"
UV = (
    r"(default[-_])?index|(extra[-_])?index[-_]url|find[-_]links|no[-_]index|index[-_]strategy|native[-_]tls"
    r"|system[-_]certs|(allow[-_])?insecure[-_]host|http_timeout|python[-_]install[-_]mirror"
)
NPM = (
    r"(@.*:)?registry|cafile|strict[-_]ssl|nodedir|audit|fund|update[-_]notifier"
    r"|omit-lockfile-registry-resolved"
)
GO = r"GO(PROXY|SUMDB|NOSUMDB|NOPROXY|PRIVATE|INSECURE)"
VARIABLES = re.compile(
    rf"{'|'.join(CERTIFICATE_VARIABLES.split())}|PIP_({PIP}|DISABLE_PIP_VERSION_CHECK)|UV_({UV})|{GO}"
    rf"|(NPM_CONFIG|YARN)_({NPM})|COREPACK_NPM_REGISTRY|YARN_NPM_REGISTRY_SERVER|CARGO_REGISTRIES_\w+_INDEX"
    r"|CONDA_(CHANNELS|CHANNEL_ALIAS)|RUSTUP_(DIST_SERVER|UPDATE_ROOT)",
    re.IGNORECASE,
)
# Within a setting that passes, such as one of cargo's registries, these names still do not.
SECRET = re.compile(r"token|password|secret|credential|npmAuth|username|proxy$", re.IGNORECASE)
# A URL's user and password, its query, and the token in a conda channel's path.
SECRET_IN_URL = re.compile(r"(?<=://)[^/\s]*@|\?\S*=\S*|/t/[^/\s]+(?=/)")
LOCAL_PATH = re.compile(r"(?:^|(?<=[\s,=:\"]))(?:file://)?(/(?!/)[^\s,:\"]+)")
CERTIFICATE = re.compile(rb"-----BEGIN ((?:TRUSTED )?CERTIFICATE)-----.*?-----END \1-----", re.DOTALL)
ALREADY_SHOWN = ("/usr", "/etc/ssl/certs", "/etc/pki/tls/certs", "/etc/pki/ca-trust")


class PackageSettings(NamedTuple):
    variables: dict[str, str]
    files: dict[str, bytes]  # by their paths in the sandbox
    certificates: dict[str, bytes]  # the files that the settings name, less any private key in them
    folders: set[str]  # that the settings name: local packages, or certificates


def _ini_text(sections: Settings) -> str:
    def lines(settings: Settings) -> str:
        return "".join(f"{name} = {' '.join(value.split())}\n" for name, value in settings.items())

    return "".join(f"[{name}]\n{lines(settings)}" for name, settings in sections.items())


def _toml_text(settings: Settings) -> str:
    def inline(value: Any) -> str:
        if isinstance(value, dict):
            return "{" + ", ".join(f"{json.dumps(k)} = {inline(v)}" for k, v in value.items()) + "}"
        if isinstance(value, list):
            return f"[{', '.join(map(inline, value))}]"
        return json.dumps(value, ensure_ascii=False, default=str)

    return "".join(f"{json.dumps(name)} = {inline(value)}\n" for name, value in settings.items())


def _yaml_text(settings: Settings) -> str:
    import yaml  # which is slow to load, and seldom needed

    return yaml.safe_dump(settings)


def _lines_text(separator: str) -> Callable[[Settings], str]:
    return lambda settings: "".join(f"{name}{separator}{value}\n" for name, value in settings.items())


class SettingsFile(NamedTuple):
    manager: str
    at: str  # in the sandbox
    write: Callable[[Settings], str]
    passed: str  # a pattern for the names of settings
    tables: str = ""  # a pattern for the names of tables, within which `passed` applies again


FILES = (
    SettingsFile("pip", "/etc/pip.conf", _ini_text, PIP, "global|install|download|wheel"),
    SettingsFile("uv", "/etc/uv/uv.toml", _toml_text, UV, "pip"),
    SettingsFile("npm", NPMRC, _lines_text("="), NPM),
    SettingsFile("yarn", "/.yarnrc", _lines_text(" "), "registry|cafile|strict-ssl"),
    SettingsFile(
        "yarn-berry",
        "/.yarnrc.yml",
        _yaml_text,
        "npmRegistryServer|npmScopes|(httpsC|c)aFilePath|unsafeHttpWhitelist",
    ),
    SettingsFile("cargo", "/.cargo/config.toml", _toml_text, "source|registr(y|ies)|cainfo", "http"),
    SettingsFile(
        "conda",
        "/etc/conda/.condarc",
        _yaml_text,
        "(default_|custom_)?channels|channel_(alias|priority)|ssl_verify",
    ),
)
GO_FILE = SettingsFile("go", "", _lines_text("="), GO)  # its settings become variables


def package_settings() -> PackageSettings:
    own = {name: _without_secrets(value) for name, value in os.environ.items() if VARIABLES.fullmatch(name)}
    variables = _read(GO_FILE) | own
    texts = {file.at: file.write(settings) for file in FILES if (settings := _read(file))}
    named = {
        unquote(path) for text in (*variables.values(), *texts.values()) for path in LOCAL_PATH.findall(text)
    }
    named |= {value for value in variables.values() if os.path.isabs(value)}  # which may hold spaces
    named = {os.path.normpath(path) for path in named if not _is_shown(path)}
    # The pages of a local index lead to files beside it.
    folders = {path.removesuffix("/simple") for path in named if os.path.isdir(path)}
    files = {at: text.encode(errors="surrogateescape") for at, text in texts.items()}
    return PackageSettings(variables, files, dict(_certificates(named)), folders)


def _is_shown(path: str) -> bool:
    return all(any(within(each, shown) for shown in ALREADY_SHOWN) for each in (path, os.path.realpath(path)))


def _read(file: SettingsFile) -> Settings:
    """Merge the machine's files for one package manager."""
    merged: Settings = {}
    for settings in reversed(list(read_settings(file.manager))):
        for name, value in _passed(file, settings).items():
            earlier = merged.get(name)
            merged[name] = earlier | value if isinstance(earlier, dict) and isinstance(value, dict) else value
    return merged


def _passed(file: SettingsFile, settings: Any) -> Settings:
    kept = {}
    for name, value in settings.items() if isinstance(settings, dict) else ():
        if re.fullmatch(file.passed, str(name)):
            kept[name] = _without_secrets(value)
        elif re.fullmatch(file.tables, str(name)):
            kept[name] = _passed(file, value)
    return kept


def _without_secrets(value: Any) -> Any:
    if isinstance(value, dict):
        return {
            name: _without_secrets(inner)
            for name, inner in value.items()
            if isinstance(inner, dict) or not SECRET.search(str(name))
        }
    if isinstance(value, list):
        return [_without_secrets(inner) for inner in value]
    return SECRET_IN_URL.sub("", value) if isinstance(value, str) else value


def _certificates(paths: set[str]) -> Iterator[tuple[str, bytes]]:
    for path in filter(os.path.isfile, paths):
        with suppress(OSError):
            if found := [block[0] + b"\n" for block in CERTIFICATE.finditer(Path(path).read_bytes())]:
                yield path, b"".join(found)
