"""A checkout of one commit that shares no file with the conversation's, and is thrown away after use."""

import dataclasses
import uuid
from collections.abc import Iterator
from contextlib import contextmanager

from gitea_agent.models import Conversation
from gitea_agent.workspace import folders
from gitea_agent.workspace.workspace import Workspace


@contextmanager
def beside(conversation: Conversation, object_format: str) -> Iterator[Workspace]:
    """It has no files yet. Its git reads the objects of the conversation's."""
    own = Workspace.of(conversation)
    remove_leftovers(own)
    fresh = Workspace(conversation.repository_id, f"{own.root.name}/fresh-{uuid.uuid4().hex[:8]}")
    try:
        fresh.open(object_format)
        fresh.git = dataclasses.replace(fresh.git, objects=own.git.directory / "objects")
        yield fresh
    finally:
        folders.remove(fresh.root)


def remove_leftovers(workspace: Workspace) -> None:
    """Of a worker that was killed."""
    for folder in workspace.root.glob("fresh-*"):
        folders.remove(folder)


def hand_in_commit(fresh: Workspace, commit: str, *, since: str) -> None:
    """The checkout's own ``.git`` borrows from the mirror, which lacks what has not been pushed."""
    pack = fresh.files / ".git" / "objects" / "pack" / "pack"
    pack.parent.mkdir()
    fresh.git("pack-objects", "--quiet", "--revs", "--local", str(pack), input=f"{commit}\n^{since}\n")
