"""Codex's threads and sign-in, and unpushed work. Mirrors and checkouts come back from Gitea."""

import logging
import re
import zlib
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import msgspec
from django.conf import settings
from django.db import connection
from django.db.models import F, Q, Value
from django.db.models.functions import Concat, Substr
from django.utils import timezone

from gitea_agent.codex.backup import threads
from gitea_agent.messages.failures import Failure
from gitea_agent.models import Conversation, Effect, Instance, LiveReceipt, Repository, Task, Turn
from gitea_agent.queue.recovery import INTERRUPTED
from gitea_agent.queue.stopping import finish_abort
from gitea_agent.queue.transitions import move
from gitea_agent.states import ACTIVE, State
from gitea_agent.workspace import folders
from gitea_agent.workspace.workspace import Workspace
from samovar.core.backups.parts import Restored, Saved, on_restore, saves
from samovar.core.models import AgentLog
from samovar.core.storage import tables

logger = logging.getLogger(__name__)

SKIPPED_IDS = 100_000
_LFS_POINTER = re.compile(rb"blob \d+\0version https://git-lfs\S+\noid sha256:(\w\w)(\w\w)(\w{60})\n")


saves("codex", lambda: settings.CODEX_HOME)(threads)


@saves("workspaces", folders.root)
def unpushed_work() -> Iterator[Saved]:
    for directory in folders.root().glob("*/conversations/[0-9]*/host.git"):
        workspace = Workspace(int(directory.parents[2].name), directory.parent.name)
        _save_the_files(workspace)
        record = workspace.record
        if refs := [ref for ref in directory.glob("refs/saved/*") if ref.suffix != ".lock"]:
            yield Saved(workspace.root / "record.json", content=msgspec.json.encode(record))
            # Objects are only ever added. Listed after the refs are read, they hold all that those name.
            yield from map(Saved, [*refs, directory / "HEAD", directory / "config"])
            objects = [path for path in directory.glob("objects/*/*") if not path.name.startswith("tmp_")]
            yield from map(Saved, [*objects, *_lfs_content(workspace, objects)])


@on_restore
def go_on_here(restored: Restored) -> None:
    Conversation.objects.filter(host=restored.host).update(host=settings.HOST_ID)
    Task.objects.filter(commit_host=restored.host).update(commit_host=settings.HOST_ID)
    old = f"{restored.folders['codex']}/"
    moved = Concat(Value(f"{settings.CODEX_HOME}/"), Substr("path", len(old) + 1))
    logs = AgentLog.objects.filter(host=restored.host, path__startswith=old)
    if not restored.rewound:
        # A thread that went on after the backup has a shorter log here, which must not replace what is archived of it.
        later_turns = Turn.objects.exclude(ended_at__lte=restored.made_at)
        outgrown = Q(updated_at__gt=restored.made_at) | Q(thread_id__in=later_turns.values("thread_id"))
        Conversation.objects.filter(thread_id__in=logs.filter(outgrown).values("thread_id")).update(thread_id="")
        logs = logs.exclude(outgrown)
    logs.update(host=settings.HOST_ID, path=moved)
    if restored.rewound:
        _distrust_what_was_under_way()
        Instance.objects.update(restored_at=timezone.now())
        _skip_ids_that_name_folders()


def _skip_ids_that_name_folders() -> None:
    """Other machines may have folders for rows that were made after the backup. No new row may inherit one."""
    if connection.vendor == "postgresql":
        last = tables.last_ids(connection)
        named = [Repository._meta.db_table, Conversation._meta.db_table]
        tables.continue_ids(connection, {table: last[table] + SKIPPED_IDS for table in named})


def _distrust_what_was_under_way() -> None:
    """It may have been finished since. A task looks for its final comment when it starts, and so each starts again."""
    Effect.objects.filter(state=Effect.State.INTENDED).update(tries=F("tries") + 1, holder="", held_until=None)
    LiveReceipt.objects.update(shown="", holder="")
    Turn.objects.filter(ended_at=None).update(ended_at=timezone.now(), status="interrupted")
    for task in Task.objects.filter(state__in=ACTIVE).select_related("repository__instance", "conversation"):
        if task.state == State.ABORTING:
            finish_abort(task)
        else:
            move(task, State.RETRY_WAIT, reason="a backup was restored", error_code=INTERRUPTED, run_at=timezone.now())


def _save_the_files(workspace: Workspace) -> None:
    """Commit what a person has changed.

    A running turn's files are left alone: its commands could swap a folder for a link, and so choose what git reads.
    """
    try:
        with folders.locked(workspace.root, seconds=0):
            if (record := workspace.record).busy or not record.head or not workspace.files.exists():
                return
            if (tree := workspace.preview(bounded=False)[0]) != record.tree:
                workspace.git("update-ref", "refs/saved/backup", workspace.commit(tree, record.head))
    except (Failure, FileNotFoundError):
        logger.warning("%s could not be read just now; it is saved as its last turn left it", workspace.files)


def _lfs_content(workspace: Workspace, objects: list[Path]) -> Iterator[Path]:
    """git-lfs keeps it beside the mirror. A pointer among the workspace's own objects is one that a turn made."""
    for path in objects:
        with suppress(zlib.error):  # not a loose object
            if path.stat().st_size < 256 and (found := _LFS_POINTER.match(zlib.decompress(path.read_bytes()))):
                first, second, rest = map(bytes.decode, found.groups())
                yield workspace.mirror.directory / "lfs" / "objects" / first / second / f"{first}{second}{rest}"
