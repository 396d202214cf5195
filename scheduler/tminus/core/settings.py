"""Settings: `tminus.toml`, overridden by `TMINUS_*` variables."""

import os
import re
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any

import msgspec
from msgspec import Meta, Struct, field
from msgspec.inspect import DictType, StructType, Type, type_info

from tminus.core import secrets
from tminus.core.errors import UsageError, suggest
from tminus.core.names import BROKER_NAME

Seconds = Annotated[float, Meta(gt=0, le=86_400)]
Days = Annotated[int, Meta(ge=0, le=36_500)]
BrokerName = Annotated[str, Meta(pattern=BROKER_NAME)]
DEFAULT_DATABASE_URL = "sqlite:///.tminus/tminus.db"
IN_MEMORY = ("sqlite://", "sqlite:///:memory:")
ANY_NAME = "*"  # a source or a database that stands for all others, as in the test kit
_PREFIX = "TMINUS_"
_URL_PASSWORD = re.compile(r"://[^:/]*:(.*)@|[?&]password=([^&]*)")
_URL_TOKEN = re.compile(r"[\w%-]{16,}")


class _Section(Struct, frozen=True, kw_only=True):
    def __repr__(self) -> str:
        return f"{type(self).__name__}(...)"  # the values may be secrets


class SourceSettings(_Section, frozen=True):
    url: str
    password: str | None = None
    key_file: str | None = None
    key_passphrase: str | None = None
    host_key: str | None = None
    known_hosts: str = "~/.ssh/known_hosts"
    jump: str | None = None  # another source, whose server is the way to this one's
    allow_sha1: bool = False
    zip_password: str | None = None
    pgp_key_file: str | None = None
    pgp_passphrase: str | None = None
    pgp_signer_file: str | None = None
    pgp_allow_unprotected: bool = False
    timeout_seconds: Seconds = 30
    max_runs: Annotated[int, Meta(ge=1, le=1000)] | None = None


class DatabaseSettings(_Section, frozen=True):
    url: str


class WebSettings(_Section, frozen=True):
    enabled: bool = True
    host: str = "127.0.0.1"
    port: Annotated[int, Meta(ge=0, le=65_535)] = 9393
    trusted_proxies: str = "127.0.0.1"  # whose X-Forwarded-For and -Proto count; separated by commas
    login_hours: Annotated[float, Meta(gt=0, le=8760)] = 12


class AlertSettings(_Section, frozen=True):
    urls: list[str] | str = ""  # in the environment, separated by spaces
    heartbeat_url: Annotated[str, Meta(pattern=r"^https?://")] | None = None
    heartbeat_seconds: Seconds = 60

    @property
    def targets(self) -> list[str]:
        return self.urls.split() if isinstance(self.urls, str) else self.urls


class MessagingSettings(_Section, frozen=True):
    """Both are off until they have a name."""

    launch_queue: BrokerName | None = None
    events_exchange: BrokerName | None = None


class XxlJobSettings(_Section, frozen=True):
    access_token: str | None = None  # it switches the admin's side on
    dead_seconds: Seconds = 90

    def __post_init__(self) -> None:
        token = self.access_token
        if token is not None and (
            token.strip() in ("", "default_token") or not (token.isascii() and token.isprintable())
        ):
            raise ValueError(
                "access_token must be ASCII of your own: a blank one or default_token lets anyone in"
            )
        secrets.remember(token)


class RetentionSettings(_Section, frozen=True):
    """0 keeps them for ever."""

    logs_days: Days = 90
    files_days: Days = 0
    history_days: Days = 0


class Settings(_Section, frozen=True):
    workspace: str = "."
    database_url: str = DEFAULT_DATABASE_URL
    table_prefix: Annotated[str, Meta(pattern=r"^[A-Za-z]\w{0,19}$")] = "BATCH_"
    create_schema: bool = True
    state_dir: str = ".tminus"
    secrets_dir: str | None = None
    broker_url: Annotated[str, Meta(pattern=r"^(rediss?|amqps?)://")] | None = None
    run_at_start: list[str] | str = ""  # in the environment, separated by commas
    databases: dict[str, DatabaseSettings] = field(default_factory=dict)
    sources: dict[str, SourceSettings] = field(default_factory=dict)
    lease_seconds: Annotated[float, Meta(ge=1, le=86_400)] = 30
    outage_seconds: Annotated[float, Meta(ge=0, le=86_400)] = 120
    max_runs: Annotated[int, Meta(ge=1, le=1000)] = 4
    stop_seconds: Seconds = 60
    recheck_days: Days = 7
    recheck_seconds: Seconds = 3600
    alerts: AlertSettings = field(default_factory=AlertSettings)
    retention: RetentionSettings = field(default_factory=RetentionSettings)
    web: WebSettings = field(default_factory=WebSettings)
    xxl_job: XxlJobSettings = field(default_factory=XxlJobSettings)
    messaging: MessagingSettings = field(default_factory=MessagingSettings)

    def __post_init__(self) -> None:
        urls = [
            self.database_url,
            self.broker_url or "",
            *(database.url for database in self.databases.values()),
        ]
        for source in self.sources.values():
            for secret in (
                source.password,
                source.key_passphrase,
                source.zip_password,
                source.pgp_passphrase,
            ):
                secrets.remember(secret)
            urls.append(source.url)
        for url in filter(None, (*self.alerts.targets, self.alerts.heartbeat_url)):
            urls.append(url)
            for token in _URL_TOKEN.findall(url):
                secrets.remember(token)
        for url in urls:
            for in_address, in_query in _URL_PASSWORD.findall(url):
                secrets.remember(in_address or in_query)

    def path(self, written: str) -> Path:
        """A path from the settings; a relative one starts at the workspace."""
        return Path(self.workspace) / Path(written).expanduser()

    def state_folder(self, name: str) -> Path:
        """A folder under `state_dir`, which only its owner may read."""
        state = self.path(self.state_dir)
        state.mkdir(mode=0o700, parents=True, exist_ok=True)
        (state / name).mkdir(exist_ok=True)
        return state / name

    @property
    def names_to_run_at_start(self) -> list[str]:
        names = self.run_at_start
        return names.replace(",", " ").split() if isinstance(names, str) else names

    def source(self, name: str) -> SourceSettings:
        if name not in self.sources and ANY_NAME not in self.sources:
            raise UsageError(
                f"the source {name!r} is not set ({suggest(name, self.sources)}); "
                f"add [sources.{name}] to tminus.toml or set TMINUS_SOURCES__{name.upper()}__URL"
            )
        return self.sources[name if name in self.sources else ANY_NAME]


def load_settings(workspace: Path, environment: Mapping[str, str] = os.environ, **given: Any) -> Settings:
    """What is `given` overrides both the file and the environment."""
    file = workspace / "tminus.toml"
    values: dict[str, Any] = {}
    if file.exists():
        try:
            values = tomllib.loads(file.read_text(encoding="utf-8-sig"))
        except ValueError as error:
            raise UsageError(f"{file}: {error}") from None
        _check_names(values, type_info(Settings), f"{file}: ")
    folder = environment.get(f"{_PREFIX}SECRETS_DIR") or values.get("secrets_dir")
    for variable, value in {
        **(_secrets_in(workspace / str(folder)) if folder else {}),
        **environment,
    }.items():
        if variable.startswith(_PREFIX):
            nested: Any = value
            for name in reversed(variable.removeprefix(_PREFIX).lower().split("__")):
                nested = {name: nested}
            _check_names(nested, type_info(Settings), f"{variable}: ")
            _merge(values, nested)
    _check_names(given, type_info(Settings), "")
    _merge(values, given)
    try:
        return msgspec.convert(values | {"workspace": str(workspace.resolve())}, Settings, strict=False)
    except msgspec.ValidationError as error:
        raise UsageError(f"a setting is wrong: {str(error).replace('$.', '')}") from None


def _secrets_in(folder: Path) -> dict[str, str]:
    """Each file is named as a variable would be."""
    try:
        files = [path for path in folder.iterdir() if path.name.startswith(_PREFIX)]
        return {path.name: path.read_text(encoding="utf-8").rstrip("\r\n") for path in files}
    except (OSError, UnicodeError) as error:
        raise UsageError(
            f"cannot read secrets_dir: {getattr(error, 'strerror', 'not UTF-8')}, in {folder}"
        ) from None


def _check_names(values: object, expected: Type, where: str) -> None:
    if not isinstance(values, dict):
        return
    for name, value in values.items():
        if isinstance(expected, DictType):
            if not re.fullmatch(r"[a-z0-9_]+", name):
                raise UsageError(f"{where}write the name {name!r} in lower-case letters, digits and _")
            _check_names(value, expected.value_type, where)
        elif isinstance(expected, StructType):
            known = {entry.name: entry.type for entry in expected.fields}
            if name not in known:
                raise UsageError(f"{where}unknown setting {name!r}; {suggest(name, known)}")
            _check_names(value, known[name], where)


def _merge(values: dict[str, Any], overrides: dict[str, Any]) -> None:
    for name, value in overrides.items():
        if isinstance(value, dict) and isinstance(values.get(name), dict):
            _merge(values[name], value)
        else:
            values[name] = value
