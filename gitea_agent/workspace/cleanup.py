"""What each machine throws away. Never what a person changed in a workspace, and never a held change."""

import logging
import subprocess
import time
from contextlib import suppress
from datetime import timedelta
from pathlib import Path

from django.conf import settings
from django.db.models import Q
from django.utils import timezone

from gitea_agent.messages.failures import Failure
from gitea_agent.models import Conversation, Effect, Task
from gitea_agent.states import ACTIVE, OPEN
from gitea_agent.workspace import folders, fresh, spare
from gitea_agent.workspace.mirror import Mirror
from gitea_agent.workspace.workspace import Workspace

logger = logging.getLogger(__name__)

SAVED_WORK_KEPT = timedelta(days=90)
_SAVED = ("*/conversations/*/host.git", "*/mirror.git/lfs")
UNUSED_SETUP_KEPT = timedelta(days=14)


def clean_up() -> None:
    _remove_old_saved_work()
    _remove_workspaces()
    for folder in folders.root().glob("*/"):
        _tidy_repository(folder)


def _remove_workspaces() -> None:
    """Those of closed conversations, and then the idlest, while the machine is over its limit."""
    checkouts = sorted(folders.root().glob("*/conversations/*/files"), key=_last_used)
    sizes = {files: _bytes_in(files.parent, "--exclude=host.git") for files in checkouts}
    saved = sum(_bytes_in(folder) for name in _SAVED for folder in folders.root().glob(name))
    excess = sum(sizes.values()) + saved - settings.WORKSPACE_GB * 10**9
    for files in checkouts:
        name = files.parent.name
        conversation = None if name == spare.NAME else Conversation.objects.filter(pk=name).first()
        is_done = name != spare.NAME and (conversation is None or conversation.closed_at is not None)
        if (is_done or excess > 0) and _remove(Workspace(int(files.parents[2].name), name), conversation):
            excess -= sizes[files]


def _remove(workspace: Workspace, conversation: Conversation | None) -> bool:
    # A task that is claimed meanwhile waits for this lock before it touches the files.
    with suppress(Failure), folders.locked(workspace.root, seconds=0):
        if conversation and conversation.tasks.filter(state__in=OPEN).exists():
            return False
        if workspace.record.busy == "turn":
            workspace.end_turn()
        if workspace.is_dirty():
            logger.warning("%s is kept, because it has changes that no turn made", workspace.files)
            return False
        workspace.remove_files()
        fresh.remove_leftovers(workspace)
        return True
    return False


def _remove_old_saved_work() -> None:
    """The whole workspace of a conversation that has long been quiet. By then its work is on Gitea, or unwanted."""
    long_ago = timezone.now() - SAVED_WORK_KEPT
    for directory in folders.root().glob("*/conversations/[0-9]*/host.git"):
        workspace = Workspace(int(directory.parents[2].name), directory.parent.name)
        tasks = Task.objects.filter(conversation=int(workspace.root.name))
        wanted = Q(finished_at=None) | Q(finished_at__gt=long_ago) | Q(effects__state=Effect.State.HELD)
        with suppress(Failure), folders.locked(workspace.root, seconds=0):
            by_a_person = [ref for ref in directory.glob("refs/saved/*") if not ref.name.startswith("task-")]
            if tasks.exists() and not (tasks.filter(wanted).exists() or by_a_person or workspace.is_dirty()):
                folders.remove(workspace.root)


def _tidy_repository(folder: Path) -> None:
    if Task.objects.filter(repository=int(folder.name), state__in=ACTIVE).exists():
        return
    for cache in folder.glob("setup/*/"):
        with suppress(Failure), folders.locked(cache, seconds=0):
            used = max(path.stat().st_mtime for path in (cache, *cache.glob("*.json")))
            if time.time() - used > UNUSED_SETUP_KEPT.total_seconds():
                folders.remove(cache)
    saved_at = [ref.stat().st_mtime for ref in folder.glob("conversations/*/host.git/refs/saved/*")]
    # Content from before all saved work is on Gitea, or was that of work which is gone.
    oldest = min([time.time(), *saved_at]) - SAVED_WORK_KEPT.total_seconds()
    for content in folder.glob("mirror.git/lfs/objects/*/*/*"):
        if content.stat().st_mtime < oldest:
            content.unlink()
    for directory in folder.glob("*.git"):
        with suppress(Failure):
            Mirror(directory).repack()


def _last_used(files: Path) -> float:
    return files.parent.stat().st_mtime


def _bytes_in(folder: Path, *options: str) -> int:
    counted = subprocess.run(["du", "-sk", *options, folder], capture_output=True, text=True, check=False)
    return int(counted.stdout.partition("\t")[0] or 0) * 1024
