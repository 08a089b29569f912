"""Who pushed what to the default branch. Unlike the names in a commit, Gitea has this from the pusher's sign-in."""

import re
from collections.abc import Iterable, Iterator
from itertools import chain, groupby, islice, pairwise

import msgspec
from msgspec import Struct

from gitea_agent.forge.client import unless_refused
from gitea_agent.forge.objects import NOBODY, Id, Time, User
from gitea_agent.forge.repository import Forge

MOST_ACTIVITIES = 2000
_COMPARED = re.compile(r"/compare/([0-9a-f]{40,64})\.\.\.[0-9a-f]{40,64}$")


class Push(Struct, frozen=True):
    #: Empty if the push made the branch.
    before: str
    after: str
    #: For a pull request, this is who merged it.
    pusher: User


class _Activity(Struct):
    id: Id
    op_type: str = ""
    ref_name: str = ""
    content: str = ""
    act_user: User | None = None
    created: Time | None = None


class _PushedCommit(Struct, rename={"sha": "Sha1"}):
    sha: str


class _Content(Struct, rename={"head": "HeadCommit", "compare_url": "CompareURL"}):
    head: _PushedCommit | None = None
    compare_url: str = ""


def in_the_feed(forge: Forge) -> Iterator[Push]:
    """Newest first. Any reader may ask, but Gitea leaves out people whose profile or activity is private."""
    branch = forge.repo.default_branch
    with unless_refused():
        feed = islice(forge.api.pages(f"{forge.path}/activities/feeds", _Activity), MOST_ACTIVITIES)
        ours = (each for each in feed if each.op_type == "commit_repo" and each.ref_name == f"refs/heads/{branch}")
        for entry, older in pairwise(chain(_newest_first(ours), [None])):
            if entry and (push := _push_of(entry, older)):
                yield push


def _newest_first(feed: Iterable[_Activity]) -> Iterator[_Activity]:
    """Gitea sorts by whole seconds, and leaves the order within one to its database."""
    for _, second in groupby(feed, key=lambda each: each.created):
        yield from sorted(second, key=lambda each: each.id, reverse=True)


def _push_of(entry: _Activity, older: _Activity | None) -> Push | None:
    try:
        content = msgspec.json.decode(entry.content, type=_Content)
    except msgspec.DecodeError:
        return None
    if content.head is None:
        return None
    # An entry without content tells that the branch was made. The push that made it has a link of no use.
    made_it = not content.compare_url or (older and not older.content and older.act_user == entry.act_user)
    if made_it:
        return Push("", content.head.sha, entry.act_user or NOBODY)
    compared = _COMPARED.search(content.compare_url)
    return Push(compared[1], content.head.sha, entry.act_user or NOBODY) if compared else None
