from collections.abc import Iterator

from django.conf import settings

from samovar.core.backups.parts import Saved, saves


@saves("home", lambda: settings.HOME)
def first_password() -> Iterator[Saved]:
    if (file := settings.HOME / "first-password").exists():
        yield Saved(file)
