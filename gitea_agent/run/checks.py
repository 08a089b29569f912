"""Running a repository's check on a commit, in a checkout and a sandbox that no turn has touched."""

import re
import time
from dataclasses import dataclass

from django.conf import settings
from msgspec.structs import replace

from gitea_agent.codex.scripts import run_script
from gitea_agent.forge.repository import Forge
from gitea_agent.messages.failures import Failure
from gitea_agent.models import Check
from gitea_agent.queue import receipts
from gitea_agent.queue.leases import Lease
from gitea_agent.repositories.remotes import remote_of
from gitea_agent.run import prepare, suite
from gitea_agent.run.targets import Target
from gitea_agent.sandbox import scripts
from gitea_agent.sandbox.grants import Sandbox
from gitea_agent.triggers import as_json
from gitea_agent.workspace import folders, fresh, setup, waiting
from gitea_agent.workspace.workspace import Workspace
from samovar.core.masking import mask_keys
from samovar.core.text import storable

MOST_OUTPUT_MB = 50
KEPT_BYTES = 16_000
#: How a shell says that it did not find a program, or could not run it.
_NOT_RUN = (126, 127)
_TERMINAL_CODES = re.compile(r"\x1b\[[\d;?]*[A-Za-z]|[\x00-\x08\x0b-\x1f]")

Outcome = Check.Outcome


@dataclass(frozen=True)
class _Result:
    outcome: Outcome
    output: str
    exit_status: int | None = None
    seconds: float = 0


class _Flood(Exception):
    pass


class Checker:
    def __init__(self, lease: Lease, forge: Forge, target: Target) -> None:
        self.lease, self.forge, self.target, self.task = lease, forge, target, lease.task
        self.workspace = Workspace.of(self.task.conversation)
        self.command = self.task.repository.in_force.check

    def check(self, commit: str, *, patient: bool) -> Check:
        """Each commit is checked once. With ``patient``, a passing fault of the machine or of Gitea is raised."""
        earlier = self.task.checks.filter(command=self.command)
        if known := earlier.filter(commit=commit).first():
            return known
        receipts.show_phase(self.task, "progress_checking")
        base, result, on_base = self.target.base_commit, self._result(commit, patient), ""
        if result.outcome != Outcome.PASSED:
            tried = earlier.filter(base_commit=base).exclude(base_outcome="").first()
            on_base = tried.base_outcome if tried else self._result(base, patient).outcome
        differences = self.workspace.differences(self._fork_point(commit), commit)
        inputs = setup.inputs_among(self.task.repository, [path for _, path in differences])
        self.lease.confirm()
        return self.task.checks.create(
            commit=commit,
            command=self.command,
            outcome=result.outcome,
            exit_status=result.exit_status,
            seconds=result.seconds,
            output=mask_keys(storable(result.output), self.task.repository.instance.known_secrets),
            base_commit=base,
            base_outcome=on_base,
            tests=as_json(suite.touched(differences, self.command, inputs)),
        )

    def _fork_point(self, commit: str) -> str:
        base = self.target.base_commit
        return self.workspace.git.attempt("merge-base", base, commit).stdout.strip() or base

    def _result(self, commit: str, patient: bool) -> _Result:
        try:
            with (
                waiting.watched_by(self.lease.check),
                fresh.beside(self.task.conversation, self.forge.repo.object_format_name) as workspace,
            ):
                return self._run_in(workspace, commit)
        except Failure as failure:
            if patient and failure.retryable:
                raise
            return _Result(Outcome.NOT_STARTED, f"{failure.shown}\n{failure.message} ({failure.code})".strip())

    def _run_in(self, workspace: Workspace, commit: str) -> _Result:
        """The base's dependencies would prove nothing of a commit that changes them, so that gets its own set-up."""
        repository, base = self.task.repository, self.target.base_commit
        needs_its_own = repository.in_force.setup and setup.inputs_among(
            repository, workspace.changed_paths(base, commit)
        )
        cache = None if needs_its_own else prepare.set_up(self.lease, self.forge, workspace, self.target)
        through = workspace.git.reaching(remote_of(self.forge))
        workspace.check_out(commit, workspace.tree_of(commit), base=base, through=through)
        sandbox = prepare.equip(self.lease, self.forge, workspace, replace(self.target, head=commit), cache)
        fresh.hand_in_commit(workspace, commit, since=base)
        if needs_its_own:
            made = self._run(sandbox, repository.in_force.setup, settings.SETUP_SECONDS)
            if made.outcome != Outcome.PASSED:
                return _Result(Outcome.NOT_STARTED, f"{made.output}\n{Failure('setup_failed').message}".strip())
            folders.remove(sandbox.scratch)
        return self._run(sandbox, scripts.strict(self.command), settings.CHECK_SECONDS)

    def _run(self, sandbox: Sandbox, script: str, seconds: float) -> _Result:
        end, size, began, status = b"", 0, time.monotonic(), None

        def listen(output: bytes) -> None:
            nonlocal end, size
            end, size = (end + output)[-KEPT_BYTES:], size + len(output)
            if size > MOST_OUTPUT_MB * 10**6:
                raise _Flood

        try:
            status, _ = run_script(sandbox, script, seconds, self.lease.watch, listen)
        except _Flood:
            outcome = Outcome.FLOODED
        else:
            outcome = _outcome_of(status)
        output = _TERMINAL_CODES.sub("", re.sub(r"\r\n?", "\n", end.decode(errors="replace")))
        output = output.replace(f"{sandbox.folder}/", "").replace(str(sandbox.folder.parent), "…")
        return _Result(outcome, output.strip("\n"), status, time.monotonic() - began)


def _outcome_of(status: int | None) -> Outcome:
    if status is None:
        return Outcome.TIMED_OUT
    if status in _NOT_RUN:
        return Outcome.NOT_STARTED
    return Outcome.FAILED if status else Outcome.PASSED
