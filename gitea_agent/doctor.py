import re
import shutil
import subprocess
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from django.conf import settings
from django.utils.translation import gettext as _

from gitea_agent.checkup.model import examine_providers
from gitea_agent.codex import tools, trial
from gitea_agent.forge import actions, hooks, permissions, reach
from gitea_agent.forge.repository import Forge
from gitea_agent.forge.server import Gitea
from gitea_agent.messages.failures import Failure
from gitea_agent.models import Delivery, Instance, Repository
from gitea_agent.repositories.connect import NO_DELIVERY_HINT
from gitea_agent.repositories.remotes import remote_of
from gitea_agent.workspace import lfs
from gitea_agent.workspace.git import OLDEST_VERSION, Git, network_failure
from samovar.core.checkup import Finding, Level, check


@check("git")
def git() -> Iterator[Finding]:
    said = subprocess.run(["git", "version"], capture_output=True, text=True).stdout if shutil.which("git") else ""
    if tuple(map(int, re.findall(r"\d+", said)[:2])) >= OLDEST_VERSION:
        found = _("%(git)s, with git-lfs.") if lfs.is_installed() else _("%(git)s, without git-lfs.")
        yield Finding(Level.OK, found % {"git": said.strip()})
    else:
        yield Finding(
            Level.FAILED,
            _("git is missing or too old."),
            _("Install git %(version)s or later.") % {"version": ".".join(map(str, OLDEST_VERSION))},
        )


@check("sandbox")
def sandbox() -> Iterator[Finding]:
    try:
        trial.try_sandbox()
    except Failure as failure:
        raise failure.explained() from None
    yield Finding(Level.OK, _("Codex's sandbox starts, and hides Samovar's home."))


@check("model", subjects=True)
def model(*names: str) -> Iterator[Finding]:
    if settings.GITEA_MCP_COMMAND:
        try:
            for instance in Instance.objects.all():
                tools.official(instance.url, instance.token).probe()
        except Failure as failure:
            raise failure.explained() from None
    yield from examine_providers(names)


def _failed(failure: Failure) -> Finding:
    error = failure.explained()
    return Finding(Level.FAILED, error.message, error.hint)


@check("gitea")
def gitea() -> Iterator[Finding]:
    repositories = Repository.objects.exclude(status=Repository.Status.DISABLED).select_related("instance")
    if not repositories:
        yield Finding(
            Level.TODO, _("No repository is connected."), _("Run `samovar gitea connect URL --repo OWNER/NAME`.")
        )
    for repository in repositories:
        try:
            findings = list(_repository(Forge(repository)))
        except Failure as failure:
            findings = [_failed(failure)]
        yield from (replace(each, message=f"{repository}: {each.message}") for each in findings)


@check("ci")
def ci() -> Iterator[Finding]:
    in_use = Repository.objects.exclude(status=Repository.Status.DISABLED)
    for instance in Instance.objects.filter(pk__in=in_use.values("instance")):
        try:
            finding = _ci(Gitea(instance.url, instance.token))
        except Failure as failure:
            finding = _failed(failure)
        yield replace(finding, message=f"{instance}: {finding.message}")


@check("deliveries")
def deliveries() -> Iterator[Finding]:
    for instance in Instance.objects.all():
        if last := instance.deliveries.exclude(event=Delivery.POLLED).order_by("-pk").first():
            about = {"server": instance, "time": f"{last.created_at:%F %R}"}
            yield Finding(Level.OK, _("The last delivery from %(server)s came at %(time)s UTC.") % about)
        else:
            yield Finding(
                Level.TODO, _("No delivery has come from %(server)s yet.") % {"server": instance}, str(NO_DELIVERY_HINT)
            )


def _ci(server: Gitea) -> Finding:
    if not actions.offers_logs(server):
        return Finding(
            Level.WARNING,
            _("its API has no logs of Actions jobs, so the bot sees which checks failed, but not why."),
            _("Gitea has them from 1.24, and Forgejo from 16."),
        )
    if not actions.offers_jobs(server):
        return Finding(
            Level.WARNING,
            _("its API does not list Actions jobs, so the bot reads only the logs of those that a webhook told of."),
            _("A webhook that you made by hand needs the workflow job event. Gitea lists jobs from 1.25."),
        )
    return Finding(Level.OK, _("its API has Actions jobs and their logs."))


def _repository(forge: Forge) -> Iterator[Finding]:
    repository, instance = forge.repository, forge.repository.instance
    disabling = _("If that is meant, run `samovar gitea disable %(name)s`.") % {"name": repository.name}
    if isinstance(repo := reach.repo_or_cause(forge), str):
        yield Finding(Level.WARNING, Failure(repo).explained().message, disabling)
        return
    if not repo.can_push:
        raise Failure("gitea_forbidden", "it has no write access")
    if (listed := Git(settings.HOME).reaching(remote_of(forge)).attempt("ls-remote", "origin", "HEAD")).returncode:
        raise network_failure(listed.stderr)
    yield Finding(Level.OK, _("@%(bot)s can read it and write to it.") % {"bot": instance.bot_login})

    if not repo.takes_issues:
        yield Finding(Level.WARNING, _("its issues are switched off, so the bot can be asked only on pull requests."))
    if not repo.has_pull_requests:
        yield Finding(Level.WARNING, _("its pull requests are switched off, so the bot's changes stay on a branch."))
    same = {"url": repository.url, "gitea_id": repository.gitea_id, "instance__bot_id": instance.bot_id}
    for twin in Repository.objects.filter(**same).exclude(tenant=repository.tenant_id).exclude(status="disabled"):
        yield Finding(
            Level.WARNING,
            _("the tenant %(tenant)s has it too, with the same bot, so each request is answered twice.")
            % {"tenant": twin.tenant.slug},
            _("Disable it in one of them."),
        )
    if not repo.is_admin:
        yield Finding(
            Level.WARNING,
            _(
                "the bot is not its administrator, so Gitea does not tell it who may write code. A request "
                "is held, unless a webhook has brought a comment by its sender in the last day."
            ),
            _("Make the bot an administrator of the repository, or name people in the `allowed_users` setting."),
        )
    elif repo.owner_login.lower() not in instance.organisations and not hooks.is_active(forge, repo, instance):
        message = _("it has no webhook, so requests wait for the next poll.")
        yield Finding(Level.WARNING, message, _("Run `samovar gitea connect` again, if Gitea can reach Samovar."))
    if repo.is_admin and not permissions.sees_all_teams(forge, repo):
        yield Finding(
            Level.WARNING,
            _(
                "the bot cannot see who is in its teams. A team member's request is held, unless a webhook has brought "
                "a comment by them in the last day."
            ),
            _("Put the bot in those teams, and give its token read:organization."),
        )
    for path in repository.readable_paths:
        if not Path(path).exists():
            yield Finding(Level.WARNING, _("%(path)s does not exist.") % {"path": path}, _("Correct `readable_paths`."))
