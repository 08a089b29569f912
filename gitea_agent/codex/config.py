"""The CODEX_HOME: its config.toml, which chooses the model, and the environment that Codex is started with."""

import os
import subprocess
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import tomlkit
from codex_cli_bin import bundled_codex_path
from django.conf import settings
from tomlkit.exceptions import TOMLKitError

from gitea_agent.messages.failures import Failure
from gitea_agent.models import Provider
from samovar.core.outbound import network_environment
from samovar.home import write_private

PROVIDER = "samovar"
KEY_VARIABLE = "SAMOVAR_MODEL_KEY"
_GATE_VARIABLE = "SAMOVAR_GATE_TOKEN"
#: Tells a line that may be taken out again from one that was written by hand.
_OURS = "set by Samovar"
_INHERITED = ("PATH", "HOME", "USER", "LOGNAME", "LANG")


@dataclass(frozen=True)
class Endpoint:
    """A Responses API of Samovar's own, which Codex is to use whatever config.toml says."""

    url: str
    token: str
    #: Whether it is at work on a request. Codex hears nothing meanwhile.
    is_busy: Callable[[], bool]
    #: The model's context, if Codex is to take it for a model that it does not know.
    window: int | None = None

    def arguments(self) -> list[str]:
        """It does its own retries, and has its own deadline.

        Codex resumes a thread only under the provider's name that it began with, so this has that of ``model set``.
        """
        entry = {"name": PROVIDER, "base_url": self.url, "wire_api": "responses", "env_key": _GATE_VARIABLE}
        limits = {"request_max_retries": 0, "stream_max_retries": 0, "stream_idle_timeout_ms": 2**31}
        inline = tomlkit.inline_table()
        inline.update(entry | limits | {"requires_openai_auth": False, "supports_websockets": False})
        return ["-c", f'model_provider="{PROVIDER}"', "-c", f"model_providers.{PROVIDER}={inline.as_string()}"]

    def environment(self) -> dict[str, str]:
        usual = environment(with_credentials=False)
        direct = ",".join(filter(None, [usual.get("no_proxy"), "127.0.0.1"]))
        return usual | {_GATE_VARIABLE: self.token, "no_proxy": direct, "NO_PROXY": direct}


def binary() -> str:
    return str(bundled_codex_path())


def config_file() -> Path:
    settings.CODEX_HOME.mkdir(mode=0o700, parents=True, exist_ok=True)
    return settings.CODEX_HOME / "config.toml"


def read_config() -> tomlkit.TOMLDocument:
    """config.toml, brought up to date with ``model set`` if that has run since. Edits by hand stay until it does."""
    file, choice = config_file(), Provider.objects.filter(name=Provider.DEFAULT).first()
    try:
        config = tomlkit.parse(file.read_text("utf-8-sig") if file.exists() else "")
    except (TOMLKitError, UnicodeError) as error:
        raise Failure("codex_config_invalid", f"{file}: {error}") from None
    applied = file.with_name("samovar-revision")
    if choice and not (applied.exists() and applied.read_text() == str(choice.revision)):
        _apply(choice, config)
        write_private(file, tomlkit.dumps(config))
        write_private(applied, str(choice.revision))
    return config


def departs_from(default: Provider) -> bool:
    """Whether config.toml has an edit by hand that ``model set`` would undo."""
    config = read_config()
    as_it_is = config.unwrap()
    _apply(default, config)
    return config.unwrap() != as_it_is


def model() -> str:
    """The name in config.toml. Empty for Codex's default."""
    return str(read_config().get("model", ""))


def provider() -> dict[str, Any]:
    config = read_config().unwrap()
    return config.get("model_providers", {}).get(config.get("model_provider"), {})


def context_window() -> int | None:
    window = read_config().unwrap().get("model_context_window")
    return window if isinstance(window, int) else None


def leaves_to_the_gate(default: Provider) -> bool:
    """False for a login, and for a provider that was written or changed by hand. Codex reaches those by itself."""
    if not (default.base_url or default.key):
        return False
    if default.api == Provider.Api.RESPONSES:
        return provider() == _entry(default)
    return provider().get("base_url") == default.address


def is_set_up() -> bool:
    return bool(provider()) or (settings.CODEX_HOME / "auth.json").exists()


def credentials() -> dict[str, str]:
    """The variables that the chosen provider names, where they are set. A key goes only to its own address."""
    chosen = provider()
    choice, known = Provider.default(), dict(os.environ)
    if choice.key and chosen.get("base_url") == choice.address and not leaves_to_the_gate(choice):
        known[KEY_VARIABLE] = choice.key
    names = [chosen.get("env_key", ""), *chosen.get("env_http_headers", {}).values()]
    return {name: known[name] for name in names if known.get(name)}


def environment(*, with_credentials: bool = True) -> dict[str, str]:
    """All that Codex gets. Samovar's own secrets are not in it."""
    inherited = {name: os.environ[name] for name in _INHERITED if name in os.environ}
    return {
        "PATH": os.defpath,  # Codex adds to it, and so would leave its tool server no default
        **inherited,
        **network_environment(),
        **(credentials() if with_credentials else {}),
        "CODEX_HOME": str(settings.CODEX_HOME),
        "NO_COLOR": "1",
        "TZ": "UTC",  # Codex tells when a plan's quota returns only in words, in local time
        # Codex runs `git status` in its working folder, outside the sandbox. That would run any filter that the agent
        # has put in its .git/config, so this git finds no repository.
        "GIT_DIR": os.devnull,
    }


def summary() -> dict[str, Any]:
    config = read_config().unwrap()
    chosen = {"model": config.get("model"), "baseUrl": provider().get("base_url")}
    return chosen | {"contextWindow": config.get("model_context_window"), "config": str(config_file())}


def log_in(api_key: str | None) -> bool:
    """With no key, by a code that Codex prints."""
    command = [binary(), "login", "--device-auth" if api_key is None else "--with-api-key"]
    return not subprocess.run(command, env=environment(), input=api_key, text=True, stdout=sys.stderr).returncode


def _entry(choice: Provider) -> dict[str, str]:
    entry = {"name": PROVIDER, "base_url": choice.address, "wire_api": "responses"}
    return entry | ({"env_key": KEY_VARIABLE} if choice.key else {})


def _apply(choice: Provider, config: Any) -> None:
    for key, value in {"model": choice.model, "model_context_window": choice.context_window}.items():
        if value:
            config[key] = value
            config.item(key).comment(_OURS)
        elif key in config and _OURS in config.item(key).trivia.comment:
            del config[key]
    if choice.base_url or choice.key:
        config["model_provider"] = PROVIDER
        entry = config.setdefault("model_providers", tomlkit.table(is_super_table=True)).setdefault(PROVIDER, {})
        entry.pop("env_key", None)
        entry.update(_entry(choice))
    elif config.get("model_provider") == PROVIDER:
        del config["model_provider"]
