import os
import re
import sys
from argparse import ArgumentParser, ArgumentTypeError
from decimal import Decimal
from itertools import zip_longest
from typing import Any

from gitea_agent.codex import config
from gitea_agent.models import Provider, ProviderPreference
from gitea_agent.models.providers import OPENAI
from gitea_agent.providers import choice, presets
from gitea_agent.providers.changes import PRICES, SETTINGS, changed
from samovar.core.errors import SamovarError
from samovar.core.identity import Caller
from samovar.core.management.base import (
    CommandGroup,
    add_json_option,
    add_tenant_option,
    ask_secret,
    operator_in,
    positive,
)
from samovar.core.models import Tenant

_FORCE = "even if it is in use; those tasks then fail"


class Command(CommandGroup):
    help = "Choose the models that the bot works with, and their providers."

    def add_arguments(self, parser: ArgumentParser) -> None:
        add = self.subcommand(parser, "add", self.add)
        add.add_argument("name")
        _add_settings(add)
        change = self.subcommand(parser, "set", self.change)
        change.add_argument("name", nargs="?", default=Provider.DEFAULT)
        _add_settings(change)
        change.add_argument("--ask-key", action="store_true", help="replace its key")
        login = self.subcommand(parser, "login", self.login)
        login.add_argument("--api-key", action="store_true", help="with an OpenAI API key instead, which is asked for")
        use = self.subcommand(parser, "use", self.use)
        use.add_argument("name")
        add_tenant_option(use)
        add_json_option(self.subcommand(parser, "list", self.show_all))
        show = self.subcommand(parser, "show", self.show)
        show.add_argument("name", nargs="?", default=Provider.DEFAULT)
        add_json_option(show)
        opening, closing = self.subcommand(parser, "open", self.open), self.subcommand(parser, "close", self.close)
        for each in (opening, closing):
            each.add_argument("name")
            each.add_argument("tenants", nargs="+", metavar="TENANT")
        closing.add_argument("--force", action="store_true", help=_FORCE)
        remove = self.subcommand(parser, "remove", self.remove)
        remove.add_argument("name")
        remove.add_argument("--force", action="store_true", help=_FORCE)

    def add(self, name: str, **options: Any) -> None:
        """Add a provider, open to the tenant `default`. Its key comes from SAMOVAR_MODEL_KEY or a prompt."""
        changes = _changes(options)
        changes["key"] = _ask_key(changed(choice.new_provider(name), changes))
        provider = choice.add_provider(name, changes, by=_operator())
        self.say(f"Added {name}: {provider.model} at {provider.address}, with the API `{provider.api}`.")
        if provider.preferred_by:
            self.say("Repositories use it unless their profile names another.")
        else:
            self.say(f"Choose it in a profile with `samovar profile set PROFILE --provider {name}`,")
            self.say(f"or for all repositories whose profile names none with `samovar model use {name}`.")
        self.say(f"Check it with `samovar doctor model {name}`.")

    def change(self, name: str, ask_key: bool, **options: Any) -> None:
        """Change a provider, or the default one. A new address takes its key from SAMOVAR_MODEL_KEY or a prompt."""
        changes, stored = _changes(options), choice.find_provider(name)
        wanted, is_offered = changed(stored, changes), bool(os.environ.get(config.KEY_VARIABLE))
        by_hand = config.provider().get("base_url") if stored.is_default else None
        if ask_key and by_hand not in (None, stored.address) and not (options["base_url"] or options["preset"]):
            message = f"{config.config_file()} names a provider of its own, whose key Samovar does not keep."
            hint = "Change the variable that its env_key names, or give its address with --base-url."
            raise SamovarError("provider_by_hand", message, hint=hint)
        if ask_key or options["base_url"] or options["preset"] or (is_offered and stored.base_url and not changes):
            changes["key"] = _ask_key(wanted)
        elif is_offered:
            ways = "--base-url, --preset or --ask-key, or with no other option"
            self.say(f"{config.KEY_VARIABLE} was not used: a key is taken with {ways}.")
        with self.reporting_change("Saved."):
            provider = choice.change_provider(name, changes, by=_operator())
        if stored.key and not provider.key:
            self.say("The key was that of the earlier address, and is dropped. --ask-key takes a new one.")
        if stored.price and not provider.price and options["price"] is None:
            self.say("The prices were those of the earlier model or address, and are dropped. --price gives new ones.")
        self.say(f"Check it with `samovar doctor model{'' if provider.is_default else f' {name}'}`.")
        if provider.is_default:
            self._mention_preference()

    def login(self, api_key: bool, **options: Any) -> None:
        """Sign in to Codex with a ChatGPT account, by a code that you enter in any browser."""
        key = _ask_for("The API key", OPENAI) if api_key else None
        if not config.log_in(key):
            raise SamovarError("login_failed", "Codex did not sign in.", hint="Its own message is above.")
        choice.forget_provider(by=_operator())
        if config.provider():
            self.say(f"{config.config_file()} names a provider of its own. Remove model_provider to use the login.")
        self.say("Check it with `samovar doctor model`.")
        self._mention_preference()

    def use(self, name: str, tenant: str, **options: Any) -> None:
        """Choose the provider for a tenant's repositories whose profile names none."""
        choice.prefer_provider(name, by=operator_in(tenant))
        self.say(f"Repositories of the tenant {tenant} use {name} unless their profile names another.")

    def show_all(self, as_json: bool, **options: Any) -> None:
        """List the providers."""
        shown = list(map(_described, [Provider.default(), *Provider.objects.exclude(name=Provider.DEFAULT)]))
        if as_json:
            return self.print_json(shown)
        columns = ("name", "model", "api", "baseUrl", "price", "tenants", "preferredBy")
        rows = [[_cell(each[column]) for column in columns] for each in shown]
        return self.print_table(["NAME", "MODEL", "API", "ADDRESS", "PRICE", "TENANTS", "PREFERRED BY"], rows)

    def show(self, name: str, as_json: bool, **options: Any) -> None:
        """Show a provider, or the default one."""
        shown = _described(choice.find_provider(name))
        if as_json:
            return self.print_json(shown)
        return self.print_table(["SETTING", "VALUE"], [(key, _cell(value)) for key, value in shown.items()])

    def open(self, name: str, tenants: list[str], **options: Any) -> None:
        """Let the profiles of these tenants choose a provider."""
        self._say_tenants(choice.open_provider(name, tenants, by=_operator()))

    def close(self, name: str, tenants: list[str], force: bool, **options: Any) -> None:
        """Take a provider away from these tenants."""
        self._say_tenants(choice.close_provider(name, tenants, by=_operator(), force=force))

    def remove(self, name: str, force: bool, **options: Any) -> None:
        """Remove a provider, and its key."""
        choice.remove_provider(name, by=_operator(), force=force)
        self.say(f"Removed {name}.")

    def _say_tenants(self, provider: Provider) -> None:
        self.say(f"{provider} is open to {', '.join(provider.open_to) or 'no tenant'}.")

    def _mention_preference(self) -> None:
        for slug, name in ProviderPreference.objects.values_list("tenant__slug", "provider"):
            command = "samovar model use default" + ("" if slug == Tenant.DEFAULT else f" --tenant {slug}")
            self.say(f"The tenant {slug} still uses {name}. `{command}` changes that.")


def _operator() -> Caller:
    return operator_in(Tenant.DEFAULT)


def _add_settings(parser: ArgumentParser) -> None:
    parser.add_argument("--preset", type=str.lower, metavar="P", help=", ".join(presets.PRESETS))
    parser.add_argument("--base-url", metavar="U", help="what precedes /responses, /chat/completions or /messages")
    parser.add_argument("--api", choices=Provider.Api.values, help="at first the preset's, or else responses")
    parser.add_argument("--model", metavar="M", help="the model's name")
    parser.add_argument(
        "--price", type=_prices, metavar="IN,CACHED,OUT[,WRITE]", help="for a million tokens; empty for the price list"
    )
    parser.add_argument("--currency", metavar="C", help="of the prices; USD at first")
    parser.add_argument("--context-window", type=_tokens, metavar="N", help="in tokens; empty for the preset's")
    parser.add_argument("--output-limit", type=_tokens, metavar="N", help="the most tokens of one answer")
    parser.add_argument("--tools", choices=Provider.Tools.values, help="functions, if the provider drops MCP tools")


def _prices(value: str) -> dict[str, Decimal | None]:
    parts = [part.strip() for part in value.replace("，", ",").split(",")] if value else []
    if len(parts) not in (0, 3, 4) or not all(re.fullmatch(r"\d*\.?\d+", part) for part in parts):
        raise ArgumentTypeError("must be three or four numbers, none below 0, such as 0.3,0.006,1.2")
    return dict(zip_longest(PRICES, map(Decimal, parts)))


def _tokens(value: str) -> int:
    """0 stands for none, since None stands for an option that was not given."""
    return positive(value) if value else 0


def _changes(options: dict[str, Any]) -> dict[str, Any]:
    given = {name: options[name] for name in SETTINGS if options.get(name) is not None}
    return {name: None if value == 0 else value for name, value in given.items()} | (options["price"] or {})


def _described(provider: Provider) -> dict[str, Any]:
    limits = presets.with_limits(provider, provider.model)
    shown = {
        "name": provider.name,
        "preset": provider.preset,
        "api": provider.api,
        "model": provider.model,
        "baseUrl": provider.base_url,
        "hasKey": provider.has_key,
        "contextWindow": limits.context_window,
        "outputLimit": limits.output_limit,
        "tools": provider.tools,
        "price": provider.price,
        "tenants": provider.open_to,
        "preferredBy": provider.preferred_by,
    }
    if not provider.is_default:
        return shown
    in_the_file = config.summary()
    return shown | in_the_file | {"contextWindow": in_the_file["contextWindow"] or limits.context_window}


def _cell(value: Any) -> Any:
    return " ".join(value) if isinstance(value, list) else value


def _ask_key(provider: Provider) -> str:
    needs_key = presets.PRESETS.get(provider.preset, presets.Preset()).needs_key
    if_empty = " (empty keeps the stored one)" if provider.key else "" if needs_key else " (empty for none)"
    return _ask_for(f"The API key for {provider.address}{if_empty}", provider.address)


def _ask_for(prompt: str, address: str) -> str:
    """The variable may be left over from choosing another provider."""
    offered = os.environ.get(config.KEY_VARIABLE, "").strip()
    its_addresses = [each.address for each in Provider.objects.all() if offered and each.key == offered]
    if its_addresses and address not in its_addresses:
        message = f"{config.KEY_VARIABLE} holds the key of {its_addresses[0]}."
        hint = "Unset it, and give the key at the prompt or through a pipe."
        raise SamovarError("key_of_another_address", message, hint=hint)
    key = ask_secret(prompt, config.KEY_VARIABLE)
    if key and not offered and not sys.stdin.isatty() and sys.stdin.read().strip():
        raise SamovarError("invalid_key", "The key has more than one line.", hint="Copy it again.")
    return key
