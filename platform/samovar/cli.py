"""The ``samovar`` command: Django's management commands, with Samovar's settings."""

import os
import sys

import django
from django.core.exceptions import ImproperlyConfigured
from django.core.management import execute_from_command_line

from samovar import __version__
from samovar.usage import usage


def main() -> None:
    if sys.argv[1:] == ["--version"]:
        print(f"samovar {__version__}")
        return
    os.environ.setdefault("DJANGO_SETTINGS_MODULE", "samovar.settings")
    try:
        # Django would hide a bad setting behind "unknown command".
        __import__(os.environ["DJANGO_SETTINGS_MODULE"])
        if sys.argv[1:] in ([], ["-h"], ["--help"], ["help"]):
            django.setup()
            print(usage())
        else:
            execute_from_command_line(["samovar", *sys.argv[1:]])
    except ImproperlyConfigured as error:
        sys.exit(f"error: {error}")
    except KeyboardInterrupt:
        sys.exit(130)
