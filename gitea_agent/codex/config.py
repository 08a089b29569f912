"""The CODEX_HOME: its config.toml, which chooses the model, and the environment that Codex is started with."""

import os
import subprocess
import sys
from pathlib import Path
from typing import Any

import tomlkit
from codex_cli_bin import bundled_codex_path
from django.conf import settings
from tomlkit.exceptions import TOMLKitError

from gitea_agent.messages.failures import Failure
from gitea_agent.models import ModelChoice
from samovar.core.outbound import network_environment
from samovar.home import write_private

PROVIDER = "samovar"
KEY_VARIABLE = "SAMOVAR_MODEL_KEY"
OPENAI = "https://api.openai.com/v1"
#: Tells a line that may be taken out again from one that was written by hand.
_OURS = "set by Samovar"
_INHERITED = ("PATH", "HOME", "USER", "LOGNAME", "LANG")


def binary() -> str:
    return str(bundled_codex_path())


def config_file() -> Path:
    settings.CODEX_HOME.mkdir(mode=0o700, parents=True, exist_ok=True)
    return settings.CODEX_HOME / "config.toml"


def read_config() -> tomlkit.TOMLDocument:
    """config.toml, brought up to date with ``model set`` if that has run since. Edits by hand stay until it does."""
    file, choice = config_file(), ModelChoice.objects.first()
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


def model() -> str:
    """The name in config.toml. Empty for Codex's default."""
    return str(read_config().get("model", ""))


def provider() -> dict[str, Any]:
    config = read_config().unwrap()
    return config.get("model_providers", {}).get(config.get("model_provider"), {})


def is_set_up() -> bool:
    return bool(provider()) or (settings.CODEX_HOME / "auth.json").exists()


def credentials() -> dict[str, str]:
    """The variables that the chosen provider names, where they are set."""
    chosen = provider()
    choice, known = ModelChoice.current(), dict(os.environ)
    if choice.key and chosen.get("base_url") == (choice.base_url or OPENAI):  # the address that it was given for
        known[KEY_VARIABLE] = choice.key
    names = [chosen.get("env_key", ""), *chosen.get("env_http_headers", {}).values()]
    return {name: known[name] for name in names if known.get(name)}


def environment() -> dict[str, str]:
    """All that Codex gets. Samovar's own secrets are not in it."""
    inherited = {name: os.environ[name] for name in _INHERITED if name in os.environ}
    return {
        "PATH": os.defpath,  # Codex adds to it, and so would leave its tool server no default
        **inherited,
        **network_environment(),
        **credentials(),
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


def _apply(choice: ModelChoice, config: Any) -> None:
    for key, value in {"model": choice.model, "model_context_window": choice.context_window}.items():
        if value:
            config[key] = value
            config.item(key).comment(_OURS)
        elif key in config and _OURS in config.item(key).trivia.comment:
            del config[key]
    if choice.base_url or choice.key:
        config["model_provider"] = PROVIDER
        entry = config.setdefault("model_providers", tomlkit.table(is_super_table=True)).setdefault(PROVIDER, {})
        entry.update(name=PROVIDER, base_url=choice.base_url or OPENAI, wire_api="responses")
        entry.pop("env_key", None)
        if choice.key:
            entry["env_key"] = KEY_VARIABLE
    elif config.get("model_provider") == PROVIDER:
        del config["model_provider"]
