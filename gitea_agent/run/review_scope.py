"""What an automatic review looks at: the change since the last one, without what came from the base."""

import hashlib
import os
from functools import cache

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from gitea_agent.forge.repository import Forge
from gitea_agent.models import Task
from gitea_agent.repositories.remotes import remote_of
from gitea_agent.repository_file import Review
from gitea_agent.run import diffs, findings, review_rules
from gitea_agent.run.findings import Finding
from gitea_agent.run.targets import Target
from gitea_agent.workspace import comparing
from gitea_agent.workspace.workspace import Workspace
from samovar.core.text import storable


class Scope(Struct, frozen=True):
    """It is settled before the turn, so that the brief, the tool and the summary agree."""

    rules: Review
    fork: str
    head: str
    #: What the head is compared with: the files that were last reviewed, as they would be on today's base.
    since: str
    #: The changed files to review, each with its name in ``since``.
    paths: list[tuple[str, str]]
    ignored_files: int
    files: list[str]
    #: Each at its line in the head.
    earlier: list[Finding]


def scope_of(task: Task) -> Scope:
    return msgspec.convert(task.review_scope, Scope)


def choose(task: Task, forge: Forge, workspace: Workspace, target: Target) -> Scope:
    task.repository.refresh_from_db(fields=["file"])
    rules, ledger, head = task.repository.in_force.review, findings.ledger_of(task), target.head
    fork = target.merged_from or workspace.git("merge-base", target.base_commit, head)
    whole = diffs.changed_files(workspace, fork, head)
    files = {path: _digest(path, about) for about, path in workspace.differences(fork, head)}
    last_seen = ledger.head and comparing.moved_onto(
        workspace.mirror, remote_of(forge), ledger.head, made_on=ledger.fork, onto=fork
    )
    if last_seen:
        changed = diffs.changed_files(workspace, last_seen, head)
    else:
        seen = set(ledger.files)
        changed = [file for file in whole if files[file.path] not in seen]
    is_ignored = review_rules.matcher(rules.ignore)
    paths = [
        (file.path, file.old_path) for file in changed if not (is_ignored(file.path) and is_ignored(file.old_path))
    ]
    earlier = _followed(
        workspace, findings.as_on_gitea(forge, task.number, ledger.findings), changed, whole, fork, head
    )
    named = [(storable(path), storable(old_path)) for path, old_path in paths]
    return Scope(rules, fork, head, last_seen or fork, named, len(changed) - len(paths), list(files.values()), earlier)


def lines_of(workspace: Workspace, commit: str, path: str) -> list[str]:
    """Empty if there is no such file."""
    text = workspace.git.start_of("cat-file", "blob", f"{commit}:{path}")
    return [findings.plain(line) for line in text.removesuffix("\n").split("\n")] if text else []


def _followed(
    workspace: Workspace,
    earlier: list[Finding],
    changed: list[diffs.File],
    whole: list[diffs.File],
    fork: str,
    head: str,
) -> list[Finding]:
    """Through renamed files and moved lines."""
    renamed = {file.old_path: file.path for file in changed}
    in_the_base = {file.path: file.old_path for file in whole}
    lines = cache(lambda commit, path: lines_of(workspace, commit, path))

    def follow(finding: Finding) -> Finding:
        path = renamed.get(finding.path, finding.path)
        if path not in in_the_base:
            return replace(finding, path=path, line=0)
        now = lines(head, path)
        side = now if finding.side == "new" else lines(fork, in_the_base[path])
        line = finding.anchor.find(side)
        if finding.side == "old" and now.count(finding.anchor.code) >= side.count(finding.anchor.code):
            line = 0  # what was removed is back
        anchor = findings.Anchor.at(side, line) if line else finding.anchor
        return replace(finding, path=path, line=line, anchor=anchor)

    return list(map(follow, earlier))


def _digest(path: str, about: str) -> str:
    _, mode, _, blob, _ = about.split()
    return hashlib.sha256(os.fsencode(f"{mode} {blob} {path}")).hexdigest()[:16]
