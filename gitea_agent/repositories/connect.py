"""Connecting a Gitea: the bot's account, its repositories, their webhooks, and the proof that a delivery arrives."""

import re
import time
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from typing import Literal

from django.conf import settings
from django.db import transaction
from django.db.models import Q
from django.utils import timezone
from django.utils.translation import gettext as _
from django.utils.translation import gettext_lazy

from gitea_agent.forge import hooks
from gitea_agent.forge.objects import Repo, User
from gitea_agent.forge.server import Gitea
from gitea_agent.messages.failures import Failure
from gitea_agent.models import Delivery, Instance, Repository
from gitea_agent.models.connections import new_webhook_secret
from gitea_agent.repositories import duplicates, file
from samovar.core import scopes
from samovar.core.audit import audit
from samovar.core.errors import Conflict, SamovarError
from samovar.core.identity import Caller
from samovar.core.models import Project, Tenant, Worker
from samovar.core.remotes import remote_key
from samovar.core.web.address import checked_address, public_url

TEST_SECONDS = 10
NO_DELIVERY_HINT = gettext_lazy(
    "Gitea calls private addresses only if its app.ini allows them: set ALLOWED_HOST_LIST under [webhook] to "
    "loopback, private or Samovar's host, and restart it. If Gitea knows Samovar by another address, connect again "
    "with that one."
)

Proof = Literal["arrived", "lost", "no_server", "untested"]


@dataclass(frozen=True)
class Connection:
    instance: Instance
    repositories: list[Repository]
    webhook_url: str
    #: Those for which the bot may not make the webhook, so that a person must.
    without_hook: list[str]
    test_delivery: Proof
    polls_only: bool

    @property
    def hook_created(self) -> bool:
        return not self.without_hook

    @property
    def needs_a_hook(self) -> bool:
        return bool(self.without_hook) and not self.polls_only

    def advice(self) -> Iterator[tuple[str, str]]:
        """What to tell whoever has just connected, each sentence with its tone."""
        if self.polls_only:
            every = _("Without a webhook, Samovar asks Gitea every %(seconds)s seconds.")
            yield "plain", every % {"seconds": settings.POLL_SECONDS}
        elif self.without_hook:
            by_hand = _(
                "The bot may not make a webhook for %(names)s. Add one of the type Gitea in its settings, with this "
                "URL and secret, and tick the push, issue, pull request and workflow run events."
            )
            yield "wary", by_hand % {"names": ", ".join(self.without_hook)}
        if self.test_delivery == "arrived":
            yield "good", _("A test delivery arrived.")
        elif self.test_delivery == "lost":
            lost = _("The test delivery to %(url)s did not arrive.") % {"url": self.webhook_url}
            yield "bad", f"{lost} {NO_DELIVERY_HINT}"
        elif self.test_delivery == "no_server":
            yield "wary", _("No server is running, so no test delivery was sent. Start `samovar serve`.")


def connect(
    url: str,
    token: str,
    *,
    by: Caller,
    repositories: list[str],
    organisation: str = "",
    address: str = "",
    language: str = "",
    webhooks: bool = True,
    new_secret: bool = False,
) -> Connection:
    """Safe to repeat: it keeps the settings, and mends the webhook. No token keeps the stored one.

    The secret is kept too, unless ``new_secret``.
    """
    by.require(scopes.OPERATOR)
    if not repositories and not organisation:
        raise SamovarError(
            "nothing_to_connect", _("No repository is named."), hint=_("Name one as OWNER/NAME, or an organisation.")
        )
    url, address = checked_address(url, "invalid_url"), checked_address(address or public_url(), "invalid_address")
    instance = Instance.objects.filter(tenant_id=by.tenant_id, url=url).first()
    gitea = Gitea(url, _token(token or (instance.token if instance else "")))
    bot, now, identified = gitea.bot(), gitea.now, time.monotonic()
    named = [_writable(gitea, name) for name in repositories]
    repos = [*named, *(gitea.writable_repos(_checked(organisation, slashes=0)) if organisation else [])]
    ids = [repo.id for repo in repos]
    if taken := duplicates.served_for_another_tenant(gitea, bot.id, ids, tenant_id=by.tenant_id):
        raise Conflict(
            "connected_in_another_tenant",
            _("This bot already serves %(name)s for the tenant %(tenant)s, and would answer each request twice.")
            % {"name": taken.name, "tenant": taken.tenant.slug},
            hint=_("Disable it there first, or use another bot account."),
        )
    twins = duplicates.connected_elsewhere(gitea, bot.id, ids, tenant_id=by.tenant_id)

    with transaction.atomic():
        # Under this lock, two first connections to one Gitea make one row.
        Tenant.objects.select_for_update(no_key=True).get(pk=by.tenant_id)
        instance = instance or Instance.objects.filter(tenant_id=by.tenant_id, url=url).first()
        instance = _save(instance or (twins.pop(0) if twins else Instance(tenant_id=by.tenant_id)), gitea, bot)
        for twin in twins:
            duplicates.merge(twin, into=instance, by=by)
        if new_secret:
            instance.former_hooks.update(secret=new_webhook_secret())
            instance.hook_secret = new_webhook_secret()
            instance.save(update_fields=["hook_secret"])
            audit("gitea.secret_replaced", instance, by=by)
        if organisation:
            instance.organisations.setdefault(organisation.lower(), now.isoformat())
            instance.save(update_fields=["organisations"])
        if language:
            _choose_language(instance, language, named)
        rows = [adopt(instance, repo, now) for repo in repos]
        instance.repositories.filter(gitea_id__in=[repo.id for repo in named]).update(file_due=True)
        audit("gitea.connected", instance, by=by, repositories=[row.name for row in rows], organisation=organisation)

    hook_url = address + instance.hook_path
    owners: dict[str, Repo | str] = {organisation: organisation} if organisation else {}
    owners |= {repo.full_name: repo for repo in named}
    made = {name: webhooks and hooks.install(gitea, owner, instance, hook_url) for name, owner in owners.items()}
    proof = _test_delivery(gitea, repos, instance, hook_url) if any(made.values()) else "untested"
    file.catch_up(instance, among=rows)
    # Gitea's times are whole seconds, so all of the second in which it was connected counts as old history.
    time.sleep(max(0, identified + 1 - time.monotonic()))
    without_hook = [name for name in made if not made[name]]
    return Connection(instance, rows, hook_url, without_hook, proof, polls_only=not webhooks)


def adopt(instance: Instance, repo: Repo, since: datetime) -> Repository:
    if known := instance.repositories.filter(gitea_id=repo.id, replaced_by=None).first():
        return known
    remote = remote_key(repo.html_url)
    project, __ = Project.objects.get_or_create(
        tenant_id=instance.tenant_id, remote=remote, defaults={"name": repo.full_name}
    )
    if Repository.objects.filter(project=project).exists():
        # Another repository has had this name. It may be private, and its sessions are not this one's to recall.
        remote = f"{remote}#{instance.pk}.{repo.id}"
        project, __ = Project.objects.get_or_create(tenant_id=instance.tenant_id, remote=remote, name=repo.full_name)
    about = {"tenant_id": instance.tenant_id, "project": project, "name": repo.full_name, "url": repo.html_url}
    about |= {"connected_at": since, "language": instance.language, "file_due": not repo.empty}
    return instance.repositories.get_or_create(gitea_id=repo.id, replaced_by=None, defaults=about)[0]


def _choose_language(instance: Instance, language: str, named: list[Repo]) -> None:
    """For the whole Gitea. A repository that was given another language keeps it, unless it is named."""
    following = Q(language=instance.language) | Q(gitea_id__in=[repo.id for repo in named])
    instance.repositories.filter(following).update(language=language)
    instance.language = language
    instance.save(update_fields=["language"])


def _test_delivery(gitea: Gitea, repos: list[Repo], instance: Instance, url: str) -> Proof:
    if not Worker.objects.alive().exists():
        return "no_server"
    if (repo := next((each for each in repos if not each.empty and each.is_admin), None)) is None:
        return "untested"
    arrivals = instance.deliveries.filter(reason=Delivery.Reason.TEST_DELIVERY, created_at__gte=timezone.now())
    try:
        with hooks.test_delivery(gitea, repo, instance, url):
            deadline = time.monotonic() + TEST_SECONDS
            while not arrivals.exists() and time.monotonic() < deadline:
                time.sleep(0.1)
    except Failure:  # all is connected by now
        return "untested"
    return "arrived" if arrivals.exists() else "lost"


def _token(value: str) -> str:
    if not re.fullmatch(r"[\x21-\x7e]{1,512}", value):
        raise SamovarError(
            "invalid_token",
            _("The bot's token is missing, or is not a token."),
            hint=_(
                "Make one in the bot's Gitea account, with read:user, write:issue and write:repository. "
                "The command takes it from SAMOVAR_GITEA_TOKEN or a prompt."
            ),
        )
    return value


def _checked(name: str, *, slashes: int) -> str:
    if name.count("/") != slashes or not all(re.fullmatch(r"(?!\.+$)[\w.-]+", part) for part in name.split("/")):
        message = _("%(name)r is not OWNER/NAME.") if slashes else _("%(name)r is not an organisation's name.")
        raise SamovarError("invalid_name", message % {"name": name}, hint=_("Write it as in Gitea's address."))
    return name


def _writable(gitea: Gitea, name: str) -> Repo:
    name = name.strip().strip("/").removesuffix(".git")
    repo = gitea.repo_named(_checked(name, slashes=1))
    if not repo.can_push:
        raise SamovarError(
            "no_write_access",
            _("The bot may not write to %(name)s.") % {"name": repo.full_name},
            hint=_("Add it as a collaborator. As an administrator it can also make the webhook, and check rights."),
        )
    return repo


def _save(instance: Instance, gitea: Gitea, bot: User) -> Instance:
    if instance.pk and instance.bot_id != bot.id:
        # The new account would not know the old one's comments, and would answer them.
        raise Conflict(
            "another_bot",
            _("This Gitea is connected as %(old)s, and that token is of %(new)s.")
            % {"old": instance.bot_login, "new": bot.login},
            hint=_("Use a token of the same account, or connect the other in a tenant of its own."),
        )
    instance.url, instance.token = gitea.url, gitea.token  # together, as a token goes only where it was given for
    instance.bot_id, instance.bot_login, instance.bot_email = bot.id, bot.login, bot.email
    instance.save()
    return instance
