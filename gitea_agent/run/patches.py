"""A change that is not pushed, handed over in the reply: as a file for ``git am``, and to read if it is short."""

import binascii
import os
import re
from dataclasses import replace
from difflib import SequenceMatcher
from email.header import Header
from email.utils import format_datetime
from pathlib import Path
from tempfile import TemporaryDirectory

from django.conf import settings

from gitea_agent.effects import attachments, outbox
from gitea_agent.forge.repository import Forge
from gitea_agent.messages import notices
from gitea_agent.messages.failures import Failure
from gitea_agent.messages.sanitize import safe_code
from gitea_agent.models import Effect, Task
from gitea_agent.queue.leases import Lease
from gitea_agent.run import changes, commits
from gitea_agent.run.changes import Change
from gitea_agent.run.prepare import await_receipt
from gitea_agent.workspace import lfs
from gitea_agent.workspace.workspace import Workspace
from samovar.core.masking import mask_keys, mask_known

LONGEST_SHOWN = 150_000
#: At the start of a line of the message, ``git am`` takes these for a header, the next mail or the diff.
_MISREAD = re.compile(r"^(?=---|diff -|Index: |>?From[ :]|Subject:|Date:|\[PATCH\])", re.MULTILINE | re.IGNORECASE)


def hand_over(lease: Lease, forge: Forge, workspace: Workspace, change: Change) -> None:
    task = lease.task
    secrets = task.repository.instance.known_secrets
    tree = _without_keys(workspace, change, secrets)
    options = ("-r", "--binary", "--full-index", "--find-renames", "--no-ext-diff")
    diff = os.fsdecode(workspace.git.whole("diff-tree", *options, change.head, tree))
    if not diff:  # a merge that changes no file
        return
    safe = mask_known(diff, secrets)
    content = _mail(task, commits.message(task, workspace, *changes.wording(task)), os.fsencode(safe))

    name = f"task-{task.pk}-{tree[:7]}.patch"
    effect = lease.intend(Effect.Kind.ATTACHMENT)
    # If the work was lost and done again, what is attached already is another change.
    if effect.state == Effect.State.INTENDED or not attachments.outcome_of(effect).name.startswith(name):
        _attach(lease, forge, effect, name, content)
    if effect.state == Effect.State.CONFIRMED:
        attached = attachments.outcome_of(effect).name
        lease.say(
            "patch_attached" if attached.endswith((".patch", ".txt")) else "patch_packed", name=attached, url=effect.url
        )
    else:
        (workspace.root / name).write_bytes(content)
        lease.say(attachments.outcome_of(effect).refusal)
        place = (workspace.root / name).relative_to(settings.HOME)
        lease.say("patch_kept", path=notices.code(str(place)), host=notices.code(settings.HOST_ID))
    if large := lfs.pointers_among(workspace.git, tree, workspace.changed_paths(change.head, tree, only="AMT")):
        lease.say("patch_lfs", paths=notices.codes(large), commit=task.commit[:12])

    patch = workspace.patch(change.head, tree)
    shown = safe_code(patch, secrets=secrets) if len(patch) <= LONGEST_SHOWN else ""  # a part of it would not apply
    if tree != change.tree or safe != diff or shown not in ("", patch):
        lease.say("patch_masked")
    if shown:
        lease.say("patch", patch=notices.block(shown, "diff"))


def _attach(lease: Lease, forge: Forge, effect: Effect, name: str, content: bytes) -> None:
    """While Gitea is up, the reply waits for one more try at most, and only if the task has that left."""
    comment = 0
    try:
        comment = _carrier(lease, forge)
        attachments.attach(forge, effect, comment, name, content)
    except Failure as failure:
        may_pass = not effect.tries and lease.task.retries < failure.retries
        if may_pass or (failure.retryable and forge.is_down()):
            raise
        attachments.give_up(effect, comment, name)


def _carrier(lease: Lease, forge: Forge) -> int:
    """A comment of the bot's. Whoever opened the issue could replace a file that is attached to the issue itself."""
    task = lease.task
    receipt = task.effects.filter(kind=Effect.Kind.RECEIPT, state=Effect.State.CONFIRMED).first()
    if receipt and forge.has_comment(int(receipt.remote_id)):
        return int(receipt.remote_id)
    key = f"patch:{task.uuid}"
    outbox.notify(task.repository, task.number, key, notices.say(task.language, "patch_carrier", task=task.pk))
    await_receipt(lease, forge)
    return int(Effect.objects.get(repository=task.repository, key=key).remote_id or 0)


def _without_keys(workspace: Workspace, change: Change, secrets: list[str]) -> str:
    """The tree, with the keys that the change adds masked. In a diff, those of a binary file could not be seen."""
    git, entries = workspace.git, []
    for about, path in workspace.differences(change.head, change.tree):
        _, mode, old, new, status = about.split()
        if status == "D" or not mode.startswith(("100", "120")):
            continue
        text = os.fsdecode(git.whole("cat-file", "blob", new))
        if (masked := mask_keys(text, secrets)) == text:
            continue
        before = "" if status == "A" else git.attempt("cat-file", "blob", old).stdout
        if (wanted := mask_known(_only_where_new(before, text, masked), secrets)) != text:
            entries.append(f"{mode} {git('hash-object', '-w', '--stdin', input=wanted)}\t{path}\0")
    if not entries:
        return change.tree
    with TemporaryDirectory() as folder:
        git = replace(git, index=Path(folder, "index"))
        git("read-tree", change.tree)
        git("update-index", "-z", "--index-info", input="".join(entries))
        return git("write-tree")


def _only_where_new(before: str, text: str, masked: str) -> str:
    """A key that the file had already, such as a test's, stays: the patch must not rewrite it."""
    lines, masked_lines = text.splitlines(keepends=True), masked.splitlines(keepends=True)
    blocks = SequenceMatcher(None, lines, masked_lines).get_opcodes()
    pairs = (("".join(lines[a:b]), "".join(masked_lines[c:d])) for _, a, b, c, d in blocks)
    return "".join(written if written and written in before else hidden for written, hidden in pairs)


def _mail(task: Task, message: str, diff: bytes) -> bytes:
    instance = task.repository.instance
    title, _, rest = message.partition("\n")
    body = _MISREAD.sub(" ", rest.lstrip("\n")).encode() + b"---\n" + diff
    # `git am` drops the CR from the end of each line of a mail, but not one that is encoded.
    if encoded := b"\r" in body or b"\0" in body:
        lines = (binascii.b2a_qp(line, istext=False) for line in body.split(b"\n"))
        body = b"\n".join(lines).replace(b"\nFrom ", b"\n=46rom ")
    headers = [
        f"From {task.commit} Mon Sep 17 00:00:00 2001",
        f"From: {instance.bot_login} <{instance.bot_email}>",
        f"Date: {format_datetime(task.created_at)}",
        f"Subject: [PATCH] {title if title.isascii() else Header(title, 'utf-8').encode()}",
        "MIME-Version: 1.0",
        "Content-Type: text/plain; charset=UTF-8",
        f"Content-Transfer-Encoding: {'quoted-printable' if encoded else '8bit'}",
    ]
    return "\n".join([*headers, "", ""]).encode() + body
