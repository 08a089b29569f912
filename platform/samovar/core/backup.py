from collections.abc import Iterator

from django.conf import settings

from samovar.core.backups.parts import Restored, Saved, on_restore, saves
from samovar.core.models import Notification


@saves("home", lambda: settings.HOME)
def first_password() -> Iterator[Saved]:
    if (file := settings.HOME / "first-password").exists():
        yield Saved(file)


@on_restore
def drop_old_news(restored: Restored) -> None:
    """What waited when the backup was made has probably been sent since."""
    if restored.rewound:
        Notification.objects.filter(state=Notification.State.WAITING).update(state=Notification.State.DROPPED)
