from collections.abc import Iterator

from django.utils.translation import gettext as _

from memory_search.archive import access
from memory_search.archive.transcripts import transcript_url
from samovar.core import scopes
from samovar.core.crosslinks import Link, provides
from samovar.core.identity import Caller


@provides("thread")
def transcript(thread_id: str, caller: Caller) -> Iterator[Link]:
    if caller.has(scopes.MEMORY_READ):
        for pk in access.visible_to(caller).filter(agent_log__thread_id=thread_id).values_list("pk", flat=True):
            yield Link("transcript", _("Transcript"), transcript_url(pk))
