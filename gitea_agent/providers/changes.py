"""What a change makes of a provider's settings, and whether the result can work. Nothing is saved here."""

import re
from copy import copy
from typing import Any

from django.core.exceptions import ValidationError
from django.utils.translation import gettext as _

from gitea_agent.models import Provider
from gitea_agent.providers.exchange import with_and_without_v1
from gitea_agent.providers.presets import PRESETS, Preset
from samovar.core.errors import SamovarError
from samovar.core.web.address import checked_address

#: In the order of ``--price``. The last is optional.
PRICES = ("input_price", "cached_price", "output_price", "cache_write_price")
SETTINGS = ("preset", "api", "base_url", "model", "context_window", "output_limit", "tools", *PRICES, "currency")
_ROUTES = {
    "/chat/completions": Provider.Api.CHAT,
    "/messages": Provider.Api.ANTHROPIC,
    "/responses": Provider.Api.RESPONSES,
}


def changed(stored: Provider, changes: dict[str, Any]) -> Provider:
    """A copy with the changes. A key stays only with its address, and prices only with their address and model."""
    given = {name: value.strip() if isinstance(value, str) else value for name, value in changes.items()}
    if given.get("base_url"):
        given = _address(given.pop("base_url")) | given
    provider = copy(stored)
    vars(provider).update(_implied(stored, given) | given)
    stays = provider.base_url in with_and_without_v1(stored.base_url)
    provider.key = re.sub(r"^Bearer +", "", given.get("key") or "") or (stored.key if stays else "")
    if not stays or provider.model != stored.model:
        vars(provider).update({name: given.get(name) for name in PRICES})
        provider.currency = given.get("currency") or Provider().currency
    provider.currency = provider.currency.upper().replace("RMB", "CNY")
    _check(provider)
    return provider


def check_key(provider: Provider) -> None:
    if not (provider.key.isascii() and provider.key.isprintable()):
        raise SamovarError("invalid_key", _("The key has characters that no key has."), hint=_("Copy it again."))
    preset = PRESETS.get(provider.preset, Preset())
    if preset.needs_key and provider.base_url == preset.base_url and not provider.key:
        raise SamovarError("invalid_key", _("%(address)s needs an API key.") % {"address": provider.base_url})


def _address(pasted: str) -> dict[str, str]:
    """A provider's manual often shows the whole route, which also tells the API."""
    address = checked_address(pasted, "invalid_base_url")
    if re.search(r"[\s?#]", address) or not address.isprintable():
        raise SamovarError("invalid_base_url", _("The address is not valid."), hint=_("Copy it again."))
    for route, api in _ROUTES.items():
        if address.endswith(route):
            return {"base_url": checked_address(address.removesuffix(route), "invalid_base_url"), "api": api}
    return {"base_url": address}


def _implied(stored: Provider, given: dict[str, Any]) -> dict[str, Any]:
    """What comes with a preset, or with going back to OpenAI."""
    no_limits = {"context_window": None, "output_limit": None}
    if name := given.get("preset"):
        if (preset := PRESETS.get(name)) is None:
            message = _("There is no preset named %(name)r.") % {"name": name}
            raise SamovarError("invalid_preset", message, hint=_("Choose one of %s.") % ", ".join(PRESETS))
        start = {"api": preset.api, "base_url": preset.base_url, "model": preset.model}
        return no_limits | start if name != stored.preset else {key: value for key, value in start.items() if value}
    if stored.base_url and given.get("base_url") == "":
        of_the_preset = no_limits | {"model": ""} if stored.preset else {}
        return {"preset": "", "api": Provider.Api.RESPONSES, "output_limit": None} | of_the_preset
    return {}


def _check(provider: Provider) -> None:
    try:
        provider.clean_fields()
    except ValidationError as error:
        field, messages = next(iter(error.message_dict.items()))
        message = _("The %(field)s is not valid. %(reason)s") % {"field": field, "reason": messages[0]}
        raise SamovarError(f"invalid_{field}", message) from None
    # Only the default provider can leave these to Codex, which knows OpenAI's.
    if not provider.is_default or provider.preset or provider.api != Provider.Api.RESPONSES:
        if not provider.base_url:
            hint = _("Give its base URL, or a preset that has one.")
            raise SamovarError("invalid_base_url", _("The provider needs an address."), hint=hint)
        if not provider.model:
            hint = _("Give the name under which the provider serves it.")
            raise SamovarError("invalid_model", _("The provider needs a model."), hint=hint)
    if provider.context_window and (provider.output_limit or 0) >= provider.context_window:
        raise SamovarError("invalid_output_limit", _("The output limit must be less than the context window."))
    _check_prices(provider)


def _check_prices(provider: Provider) -> None:
    prices = {name: getattr(provider, name) for name in PRICES}
    for name, price in prices.items():
        if price is None and name != PRICES[-1] and set(prices.values()) != {None}:
            message = _("Give the prices of input, cached input and output together, or none.")
            raise SamovarError(f"invalid_{name}", message)
    if not re.fullmatch("[A-Z]{3}", provider.currency):
        raise SamovarError("invalid_currency", _("A currency has three letters, such as USD or CNY."))
