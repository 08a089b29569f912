from argparse import ArgumentParser
from typing import Any

from capabilities.access.actions import save_profile
from capabilities.models import AgentProfile
from samovar.core.management.base import TenantCommandGroup, add_json_option, operator_in

_FIELDS = ("provider", "model", "effort", "instructions", "capabilities", "denied")


class Command(TenantCommandGroup):
    help = "Set and list agent profiles: how the bot works in a repository, and which tools it gets."

    def add_arguments(self, parser: ArgumentParser) -> None:
        change = self.subcommand(parser, "set", self.change)
        change.add_argument("name")
        change.add_argument("--provider", metavar="P", help="one of `samovar model list`; empty for the tenant's")
        change.add_argument("--model", metavar="M")
        change.add_argument("--effort", type=str.lower, choices=["", *AgentProfile.Effort.values])
        change.add_argument("--instructions", metavar="TEXT")
        change.add_argument(
            "--allow",
            action="extend",
            nargs="*",
            dest="capabilities",
            metavar="TOOL",
            help="all that it gets beside the built-in tools, by code or as NAME.*",
        )
        change.add_argument(
            "--deny", action="extend", nargs="*", dest="denied", metavar="CODE", help="all built-in tools that are off"
        )
        show = self.subcommand(parser, "list", self.show)
        add_json_option(show)

    def change(self, name: str, tenant: str, **options: Any) -> None:
        """Make a profile, or change the parts of it that are given."""
        by = operator_in(tenant, create=True)
        key: dict[str, Any] = {"tenant_id": by.tenant_id, "name": name}
        profile = AgentProfile.objects.filter(**key).first() or AgentProfile(**key)
        for field in _FIELDS:
            if options[field] is not None:
                setattr(profile, field, options[field])
        with self.reporting_change(f"Saved the profile {profile}."):
            save_profile(profile, by=by)
        if options["provider"] is not None and options["model"] is None and profile.model:
            self.say(f"It still asks for the model {profile.model}. With --model '' it takes the provider's own.")

    def show(self, tenant: str, as_json: bool, **options: Any) -> None:
        """List the profiles."""
        profiles = AgentProfile.objects.filter(tenant_id=operator_in(tenant).tenant_id)
        if as_json:
            self.print_json(list(profiles.values("name", *_FIELDS)))
        else:
            rows = [
                (p.name, p.provider, p.model, p.effort, " ".join(p.capabilities), " ".join(p.denied)) for p in profiles
            ]
            self.print_table(["NAME", "PROVIDER", "MODEL", "EFFORT", "TOOLS", "DENIED"], rows)
