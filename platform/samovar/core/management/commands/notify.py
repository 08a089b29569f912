import os
from argparse import ArgumentParser
from typing import Any

from django.conf import settings

from samovar.core.api.notifications import ChannelSerializer
from samovar.core.errors import SamovarError
from samovar.core.management.base import TenantCommandGroup, add_json_option, ask_secret, operator_in
from samovar.core.models import Channel, Event
from samovar.core.notifications import channels

ADDRESS, SECRET = "SAMOVAR_NOTIFY_ADDRESS", "SAMOVAR_NOTIFY_SECRET"


class Command(TenantCommandGroup):
    help = "Choose the chat groups and mailboxes that hear when something needs a person."

    def add_arguments(self, parser: ArgumentParser) -> None:
        add, change = self.subcommand(parser, "add", self.add), self.subcommand(parser, "set", self.change)
        add_json_option(self.subcommand(parser, "list", self.show))
        test, remove = self.subcommand(parser, "test", self.test), self.subcommand(parser, "remove", self.remove)
        for each in (add, change, test, remove):
            each.add_argument("name")
        change.add_argument("--new-address", action="store_true", help=f"read one from {ADDRESS} or a prompt")
        for each in (add, change):
            each.add_argument("--signed", action="store_true", help=f"read a signing secret from {SECRET} or a prompt")
            each.add_argument(
                "--events", nargs="*", choices=Event.values, metavar="EVENT", help=f"of {', '.join(Event.values)}"
            )
            each.add_argument("--language", choices=list(dict(settings.LANGUAGES)), help="of the messages")

    def add(self, name: str, tenant: str, **options: Any) -> None:
        """Add a channel. Its webhook or mail address comes from SAMOVAR_NOTIFY_ADDRESS or a prompt."""
        by = operator_in(tenant)
        channel = channels.save_channel(None, by=by, name=name, **_settings(new_address=True, **options))
        self.say(f"Added {channel} ({channel.service}, {channel.host}). Try it with `samovar notify test`.")

    def change(self, name: str, tenant: str, **options: Any) -> None:
        """Change a channel's address, signing secret, events or language."""
        by = operator_in(tenant)
        with self.reporting_change(f"Saved {name}."):
            channels.save_channel(channels.find_channel(name, by=by), by=by, **_settings(**options))

    def show(self, tenant: str, as_json: bool, **options: Any) -> None:
        """List the channels, with the last error of each that fails."""
        rows = Channel.objects.counted().filter(tenant=operator_in(tenant).tenant_id).order_by("name")
        if as_json:
            return self.print_json(ChannelSerializer(rows, many=True).data)
        headings = ["NAME", "SERVICE", "HOST", "EVENTS", "LAST MESSAGE", "WAITING", "ERROR"]
        return self.print_table(headings, map(_row, rows))

    def test(self, name: str, tenant: str, **options: Any) -> None:
        """Send a test message now."""
        by = operator_in(tenant)
        channels.send_test(channels.find_channel(name, by=by), by=by)
        self.say("The test message was sent.")

    def remove(self, name: str, tenant: str, **options: Any) -> None:
        """Remove a channel, and what waits for it."""
        by = operator_in(tenant)
        channels.remove_channel(channels.find_channel(name, by=by), by=by)
        self.say(f"Removed {name}.")


def _settings(
    new_address: bool, signed: bool, events: list[str] | None, language: str | None, **options: Any
) -> dict[str, Any]:
    given: dict[str, Any] = {"events": events, "language": language}
    if new_address:
        given["address"] = ask_secret("Webhook or mail address", ADDRESS)
    if signed or (new_address and os.environ.get(SECRET)):
        if not (secret := ask_secret("Signing secret", SECRET)):
            raise SamovarError("invalid_signing_secret", "No signing secret was given.", hint=f"Set {SECRET}.")
        given["signing_secret"] = secret
    return given


def _row(channel: Channel) -> list[object]:
    events = "all" if set(channel.events) == set(Event.values) else ",".join(channel.events)
    sent, error = channel.sent_at and f"{channel.sent_at:%F %R}", channel.last_error if channel.failures else ""
    return [channel.name, channel.service, channel.host, events, sent, channel.waiting, error]
