import os
import sys
import time
from argparse import ArgumentParser
from contextlib import ExitStack
from typing import Any

from samovar.core.errors import SamovarError
from samovar.core.management.base import SamovarCommand, ask_secret
from samovar.demo import scratch
from samovar.demo.gitea import Gitea, find_program
from samovar.demo.installation import Installation
from samovar.demo.model import MARK, scripted_model
from samovar.demo.server import HOST
from samovar.demo.tour import SAMPLES, Tour

#: They are handed to `model add`, which checks them.
PROVIDER_OPTIONS = {
    "--preset": "P",
    "--base-url": "U",
    "--api": "A",
    "--model": "M",
    "--price": "IN,CACHED,OUT[,WRITE]",
    "--currency": "C",
    "--context-window": "N",
    "--output-limit": "N",
    "--tools": "T",
}


class Command(SamovarCommand):
    help = (
        "Watch a mention become a checked pull request, in a throw-away Samovar and Gitea. "
        "The model is scripted, unless you give the options of `model add`."
    )

    def add_arguments(self, parser: ArgumentParser) -> None:
        provider = parser.add_argument_group(
            "a real model", "As in `samovar model add`. The key comes from SAMOVAR_MODEL_KEY or a prompt."
        )
        for option, metavar in PROVIDER_OPTIONS.items():
            provider.add_argument(option, dest=option, metavar=metavar)

    def needs_database(self, options: dict[str, Any]) -> bool:
        return False

    def handle(self, *args: Any, **options: Any) -> None:
        program = find_program()
        provider = [f"{option}={options[option]}" for option in PROVIDER_OPTIONS if options[option] is not None]
        asked_at = time.monotonic()
        key = ask_secret("The provider's API key (empty for none)", "SAMOVAR_MODEL_KEY") if provider else ""
        started = scratch.STARTED + time.monotonic() - asked_at
        self.tell("Starting a throw-away Gitea and Samovar. Ctrl-C ends the demo and removes both.")
        if not self.has_terminal():
            self.tell("There is no terminal, so the demo runs through its steps without a pause, and then ends.")
        with ExitStack() as stack:
            gitea = Gitea(stack.enter_context(scratch.folder()), program)
            samovar = Installation(stack.enter_context(scratch.folder()))
            gitea.start("web")
            with samovar.running("init"):
                gitea.wait_until_ready()
                gitea.add_accounts("Samovar" if provider else f"Samovar {MARK}")
                gitea.add_repository(SAMPLES / "repository")
            if provider:
                self.tell("The bot uses your provider, which may charge you for two small tasks.")
                samovar.run("model", "add", "demo", *provider, stdin=key)
            else:
                self.tell(f"The model is a script, and its words begin with {MARK}. Gitea, Codex and Samovar are real.")
                url = stack.enter_context(scripted_model())
                samovar.run("model", "add", "scripted", f"--base-url={url}", "--model=scripted-model")
            samovar.start("serve", "--mcp", f"--host={HOST}", f"--port={samovar.port}")
            samovar.sign_in(samovar.new_token("demo", "operator", "--user=admin"))
            samovar.wait_until_ready()
            self.lead(Tour(gitea, samovar, self.tell, self.pause, started))
        self.tell("\nThe demo has ended, and its servers and files are gone.")
        self.tell("To set up a Samovar that stays, run `samovar init` and then `samovar serve --mcp`.")

    def lead(self, tour: Tour) -> None:
        try:
            tour.lead()
        except SamovarError as error:
            self.pause(f"end the demo, which cannot go on: {error.message.rstrip('.')}")
            raise
        self.pause("end the demo and remove everything")

    def tell(self, text: str) -> None:
        self.stdout.write(text)
        self.stdout.flush()

    def has_terminal(self) -> bool:
        return os.isatty(0) and self.stdout.isatty()

    def pause(self, next_step: str) -> None:
        if self.has_terminal():
            self.tell(f"\nPress Enter to {next_step}.")
            sys.stdin.readline()
