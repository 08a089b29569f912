"""Changes in the core that reach the archive."""

from django.db.models import F
from django.db.models.signals import post_save, pre_delete
from django.dispatch import receiver

from memory_search.archive.store import adopt_sessions
from memory_search.models import Archive, new_stamp
from samovar.core.models import Project, User


@receiver(post_save, sender=Project)
def _project_saved(instance: Project, created: bool, raw: bool, **signal: object) -> None:
    if not raw:
        adopt_sessions(instance)
        if not created:
            _sessions_change()


@receiver(pre_delete, sender=Project)
@receiver(pre_delete, sender=User)
def _sessions_change(**signal: object) -> None:
    Archive.objects.update(revision=F("revision") + 1, access=new_stamp())
