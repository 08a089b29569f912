"""Posting a comment exactly once, however often it is tried."""

from contextlib import suppress

from gitea_agent.effects.markers import marked, markers_of
from gitea_agent.effects.records import begin, conclude
from gitea_agent.forge.objects import Comment
from gitea_agent.forge.repository import Forge
from gitea_agent.messages.failures import Failure
from gitea_agent.models import Effect


def post(forge: Forge, effect: Effect) -> bool:
    """Post the comment unless it is there, read it back, and tell whether Gitea has it."""
    if effect.state != Effect.State.INTENDED:
        return effect.state == Effect.State.CONFIRMED
    begin(effect)
    # Even on the first try: the database may be from a backup that is older than the comment.
    if not (found := copies_of(forge, effect)):
        body = f"{effect.body}\n\n{markers_of(effect)[1]}"
        forge.post_comment(effect.number, body)
        found = copies_of(forge, effect)
    with suppress(Failure):
        delete_duplicates(forge, found)
    if found:
        conclude(effect, Effect.State.CONFIRMED, found[0].id, found[0].html_url)
    else:
        conclude(effect, Effect.State.MISSING)
    return bool(found)


def copies_of(forge: Forge, effect: Effect) -> list[Comment]:
    return marked(forge, effect.number, markers_of(effect)[0])


def delete_duplicates(forge: Forge, found: list[Comment]) -> None:
    """A request that timed out, or that a frozen worker had ready, can land after its repeat. The first one stands."""
    for duplicate in found[1:]:
        forge.delete_comment(duplicate)
