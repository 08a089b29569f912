import secrets
import uuid

import msgspec
from django.core.validators import MaxValueValidator, MinValueValidator
from django.db import models, transaction
from django.urls import reverse
from django.utils.functional import cached_property
from django.utils.translation import gettext_lazy as _
from msgspec.structs import replace

from capabilities.models import AgentProfile
from gitea_agent import validators
from gitea_agent.models.money import MoneyField, currency_code
from gitea_agent.models.providers import Provider
from gitea_agent.repository_file import RepositoryFile
from samovar.core.audit import audit
from samovar.core.encryption import EncryptedTextField
from samovar.core.models import Project, Tenant
from samovar.core.remotes import remote_key


def new_webhook_secret() -> str:
    return secrets.token_hex(32)


def _script(text: str) -> str:
    """A shell would take a CR as part of a line's last word."""
    return "\n".join(text.strip().splitlines())


def _command(own: str, of_file: str) -> str:
    """With "none", the operator says that there is no command, whatever the file says."""
    return "" if _script(own).lower() == "none" else _script(own) or _script(of_file)


def _currency_field() -> models.CharField:
    return models.CharField(
        _("currency"),
        max_length=3,
        blank=True,
        validators=[currency_code],
        help_text=_("The currency of the cost budgets. If empty, that of the model's price applies."),
    )


class Instance(models.Model):
    """A Gitea, and the bot's account on it."""

    class Language(models.TextChoices):
        CHINESE = "zh", "中文"
        ENGLISH = "en", "English"

    tenant = models.ForeignKey(Tenant, models.CASCADE, related_name="+", verbose_name=_("tenant"))
    url = models.CharField(_("address"), max_length=500, help_text=_("Where Samovar reaches it."))
    token = EncryptedTextField(_("bot token"))
    bot_id = models.BigIntegerField()
    bot_login = models.CharField(_("bot"), max_length=255)
    bot_email = models.CharField(max_length=255, blank=True)
    hook_key = models.UUIDField(default=uuid.uuid4, unique=True, editable=False)
    hook_secret = EncryptedTextField(default=new_webhook_secret, editable=False)
    #: What a repository's own setting begins as.
    language = models.CharField(_("language of notices"), max_length=2, choices=Language, default=Language.CHINESE)
    #: Organisations whose every repository is served, in lower case, each with the time of its last poll.
    organisations = models.JSONField(_("organisations"), default=dict, blank=True, editable=False)
    #: Gitea may hold answers from before this that the database knows nothing of.
    restored_at = models.DateTimeField(null=True, editable=False)
    #: The ids of the tenant's older instances that have proved to be other Giteas.
    differs_from = models.JSONField(default=list, editable=False)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["tenant", "url"], name="one_instance_per_address")]
        verbose_name = _("Gitea server")
        verbose_name_plural = _("Gitea servers")

    def __str__(self) -> str:
        return self.url

    @property
    def hook_path(self) -> str:
        return reverse("gitea-webhook", args=[self.hook_key])

    @property
    def hook_paths(self) -> tuple[str, ...]:
        former = self.former_hooks.values_list("key", flat=True)
        return self.hook_path, *(reverse("gitea-webhook", args=[key]) for key in former)

    @cached_property
    def known_secrets(self) -> list[str]:
        """For masking. A local model's key is often a word such as "ollama", which code may well hold."""
        keys = [each.key for each in Provider.objects.all()]
        return [self.token, self.hook_secret, *(key for key in keys if len(key) >= 12)]


class FormerHook(models.Model):
    """The webhook of a second connection to the same Gitea, since merged. Gitea may still deliver to it."""

    instance = models.ForeignKey(Instance, models.CASCADE, related_name="former_hooks")
    key = models.UUIDField(unique=True)
    secret = EncryptedTextField()

    def __str__(self) -> str:
        return f"a former webhook of {self.instance}"


class TriggerKind(models.TextChoices):
    """Why a task starts."""

    COMMENT = "comment", _("a mention in a comment")
    OPENED = "opened", _("a mention in a new issue or pull request")
    EDIT = "edit", _("a mention added by an edit")
    ASSIGNMENT = "assignment", _("assigning the bot")
    LABEL = "label", _("adding the label")
    REVIEW_REQUEST = "review_request", _("asking the bot for a review")
    REVIEW = "review", _("a mention in a review or an inline comment")
    CHANGES_REQUESTED = "changes_requested", _("requesting changes on the bot's pull request")
    CODE_REPLY = "code_reply", _("a reply to the bot in a code thread")
    AUTO_REVIEW = "auto_review", _("the automatic review of a pull request")
    RED_CI = "red_ci", _("failing CI on the bot's pull request")
    SCHEDULE = "schedule", _("a schedule")
    ASK = "ask", _("a request made in Samovar")


#: Nobody asks for these, and so they yield to those that somebody did.
AUTOMATIC = (TriggerKind.AUTO_REVIEW, TriggerKind.RED_CI, TriggerKind.SCHEDULE)
#: How a person can start a task on Gitea. A repository's ``ways`` setting chooses among them.
WAYS: list[TriggerKind] = [kind for kind in TriggerKind if kind not in (*AUTOMATIC, TriggerKind.ASK)]


def all_ways() -> list[str]:
    return [way.value for way in WAYS]


class RepositoryQuerySet(models.QuerySet["Repository"]):
    def locked(self) -> "RepositoryQuerySet":
        """Whoever decides on a repository's work takes this lock before any other. Rows may still point to it."""
        return self.select_for_update(no_key=True)


class Repository(models.Model):
    class Status(models.TextChoices):
        ACTIVE = "active", _("active")
        PAUSED = "paused", _("paused")  # takes requests, and starts none
        DISABLED = "disabled", _("disabled")  # takes none

    #: What a tenant's admin may set, and what only the machine's owner may.
    ADMIN_SETTINGS = (
        *("profile", "ways", "label", "allowed_users", "writers_allowed", "parallel", "language"),
        *("task_tokens", "task_minutes", "hourly_runs", "daily_tasks", "daily_tokens"),
        *("task_cost", "daily_cost", "currency"),
        *("branch_prefix", "auto_review", "fix_ci"),
    )
    MONEY_SETTINGS = ("task_cost", "daily_cost")
    OPERATOR_SETTINGS = ("setup_command", "check_command", "setup_inputs", "readable_paths", "domains", "environment")
    #: The settings that outrank a key of the repository's file.
    FILE_KEYS = {"setup_command": "setup", "check_command": "check", "auto_review": "review.auto", "fix_ci": "ci.fix"}

    tenant = models.ForeignKey(Tenant, models.CASCADE, related_name="+", verbose_name=_("tenant"))
    instance = models.ForeignKey(Instance, models.CASCADE, related_name="repositories", verbose_name=_("Gitea server"))
    project = models.ForeignKey(Project, models.RESTRICT, related_name="+", verbose_name=_("project"))
    #: Names the repository for good: its name can change, and pass to another.
    gitea_id = models.BigIntegerField()
    name = models.CharField(_("repository"), max_length=255)
    url = models.CharField(_("address"), max_length=500, blank=True)
    status = models.CharField(_("status"), max_length=16, choices=Status, default=Status.ACTIVE)
    paused_while_disabled = models.BooleanField(default=False, editable=False)
    #: It was connected twice, and that row serves it now. This one keeps its history, and stays disabled.
    replaced_by = models.ForeignKey("self", models.CASCADE, null=True, editable=False, related_name="replaces")
    # Both by Gitea's clock. Nothing from before the first is ever answered.
    connected_at = models.DateTimeField(_("connected"))
    polled_at = models.DateTimeField(_("last polled"), null=True, blank=True)
    # A poll visits only some repositories. These are its last visit, and the last one that found a change.
    visited_at = models.DateTimeField(null=True, editable=False)
    active_at = models.DateTimeField(null=True, editable=False)
    visit_failed = models.BooleanField(default=False, editable=False)
    #: When a visit last failed. After a refusal, as for a deleted repository, the next waits for its turn.
    tried_at = models.DateTimeField(null=True, editable=False)

    profile = models.ForeignKey(
        AgentProfile, models.RESTRICT, null=True, blank=True, related_name="+", verbose_name=_("agent profile")
    )
    ways = models.JSONField(_("ways in"), default=all_ways, blank=True, validators=[validators.OneOf(all_ways())])
    label = models.CharField(_("label"), max_length=100, blank=True, help_text=_("Adding this label starts a task."))
    allowed_users = models.JSONField(
        _("allow-list"),
        default=list,
        blank=True,
        validators=[validators.logins],
        help_text=_("Logins that may start a task, whatever their rights."),
    )
    writers_allowed = models.BooleanField(_("whoever may write code may start a task"), default=True)
    parallel = models.PositiveSmallIntegerField(
        _("conversations at once"), default=1, validators=[MinValueValidator(1), MaxValueValidator(64)]
    )
    language = models.CharField(
        _("language of notices"), max_length=2, choices=Instance.Language, default=Instance.Language.CHINESE
    )
    branch_prefix = models.CharField(
        _("branch prefix"),
        max_length=50,
        default="samovar/",
        blank=True,
        validators=[validators.branch_prefix],
        help_text=_("The start of the names of the bot's branches, as in samovar/issue-12."),
    )

    # None leaves each to the repository's file.
    auto_review = models.BooleanField(_("review pull requests automatically"), null=True, blank=True)
    #: When the setting or the file switched automatic review on. Empty while it is off.
    reviews_since = models.DateTimeField(null=True, editable=False)
    fix_ci = models.BooleanField(_("mend failing CI on the bot's pull requests"), null=True, blank=True)
    #: The keys that the last good file of the default branch sets, and the commit at which it was read.
    file = models.JSONField(default=dict, editable=False)
    file_commit = models.CharField(max_length=64, default="", editable=False)
    #: What is wrong with a newer file, the commit that made it so, and when that is next to be told, if it is owed.
    file_problems = models.JSONField(default=list, editable=False)
    file_bad_commit = models.CharField(max_length=64, default="", editable=False)
    file_report_at = models.DateTimeField(null=True, editable=False)
    # What the last reading saw of the repository, its default branch and the file. Each spares the next a request.
    file_stamp = models.TextField(default="", editable=False)
    file_tip = models.CharField(max_length=64, default="", editable=False)
    file_entry = models.CharField(max_length=80, default="", editable=False)
    file_due = models.BooleanField(default=True, editable=False)
    file_version = models.PositiveBigIntegerField(default=0, editable=False)

    task_tokens = models.PositiveBigIntegerField(_("tokens a task"), null=True, blank=True)
    task_minutes = models.PositiveIntegerField(_("minutes a task"), default=60, validators=[MinValueValidator(1)])
    hourly_runs = models.PositiveIntegerField(_("tasks an hour in one conversation"), default=20)
    daily_tasks = models.PositiveIntegerField(_("tasks a day"), null=True, blank=True)
    daily_tokens = models.PositiveBigIntegerField(_("tokens a day"), null=True, blank=True)
    task_cost = MoneyField(_("cost a task"), null=True, blank=True)
    daily_cost = MoneyField(_("cost a day"), null=True, blank=True)
    currency = _currency_field()

    setup_command = models.TextField(
        _("set-up command"), blank=True, help_text=_("Installs dependencies. Runs in the sandbox, on the base branch.")
    )
    check_command = models.TextField(
        _("check command"), blank=True, help_text=_("Runs in a fresh sandbox, on each change before it is pushed.")
    )
    setup_inputs = models.JSONField(
        _("set-up inputs"),
        default=list,
        blank=True,
        validators=[validators.patterns],
        help_text=_("Files, besides the usual lock files, whose change repeats the set-up."),
    )
    readable_paths = models.JSONField(
        _("readable paths"),
        default=list,
        blank=True,
        validators=[validators.readable_paths],
        help_text=_("Toolchains that commands may read. The bin folder of each is put on PATH."),
    )
    domains = models.JSONField(
        _("reachable domains"),
        default=list,
        blank=True,
        validators=[validators.domains],
        help_text=_("What set-up and commands may connect to, such as *.example.org."),
    )
    environment = models.JSONField(
        _("environment"),
        default=list,
        blank=True,
        validators=[validators.variables],
        help_text=_("NAME=value, for set-up and commands. The agent can read these, so give no secrets."),
    )

    objects = RepositoryQuerySet.as_manager()

    class Meta:
        constraints = [
            models.UniqueConstraint(
                fields=["instance", "gitea_id"], condition=models.Q(replaced_by=None), name="one_row_per_repository"
            )
        ]
        ordering = ["name"]
        verbose_name = _("repository")
        verbose_name_plural = _("repositories")

    def __str__(self) -> str:
        return self.name

    @transaction.atomic
    def follow_rename(self, name: str, url: str) -> None:
        audit("repository.renamed", self, before={"name": self.name}, after={"name": name}, old=self.name, new=name)
        if name.partition("/")[0] != self.name.partition("/")[0]:  # under another owner, other people may write
            SeenRight.objects.filter(repository=self).delete()
        self.name, self.url = name, url
        self.save(update_fields=["name", "url"])
        if not Project.objects.filter(tenant_id=self.tenant_id, remote=remote_key(url)).exists():
            Project.objects.filter(pk=self.project_id).update(name=name, remote=remote_key(url))

    @property
    def in_force(self) -> RepositoryFile:
        """The file, with each setting that is made in Samovar in place of its own."""
        file = msgspec.convert(self.file, RepositoryFile)
        return replace(
            file,
            setup=_command(self.setup_command, file.setup),
            check=_command(self.check_command, file.check),
            review=file.review if self.auto_review is None else replace(file.review, auto=self.auto_review),
            ci=file.ci if self.fix_ci is None else replace(file.ci, fix=self.fix_ci),
        )

    def allows(self, login: str) -> bool:
        return login.lower() in {each.lower() for each in self.allowed_users}


class SeenRight(models.Model):
    """What the last signed comment of a user said of their right to write code."""

    repository = models.ForeignKey(Repository, models.CASCADE, related_name="+")
    user_id = models.BigIntegerField()
    may_write = models.BooleanField()
    seen_at = models.DateTimeField()

    class Meta:
        constraints = [models.UniqueConstraint(fields=["repository", "user_id"], name="one_right_per_user")]

    def __str__(self) -> str:
        return f"user {self.user_id} in repository {self.repository_id}"


class SeenRun(models.Model):
    """A Gitea Actions run that a webhook told of. Only a repository's owner may list them."""

    repository = models.ForeignKey(Repository, models.CASCADE, related_name="+")
    run_id = models.BigIntegerField()
    commit = models.CharField(max_length=255, db_index=True)
    seen_at = models.DateTimeField(auto_now_add=True)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["repository", "run_id"], name="one_row_per_run")]

    def __str__(self) -> str:
        return f"run {self.run_id}"


class SeenJob(models.Model):
    """A job that a webhook told of. Gitea 1.24 serves a job's log, and has no other way to learn its id."""

    repository = models.ForeignKey(Repository, models.CASCADE, related_name="+")
    job_id = models.BigIntegerField()
    commit = models.CharField(max_length=255, db_index=True)
    name = models.CharField(max_length=255)
    state = models.CharField(max_length=32)
    seen_at = models.DateTimeField(auto_now=True)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["repository", "job_id"], name="one_row_per_job")]

    def __str__(self) -> str:
        return f"job {self.job_id}"


class TenantBudget(models.Model):
    SETTINGS = ("daily_tasks", "daily_tokens", "monthly_cost", "currency")
    MONEY_SETTINGS = ("monthly_cost",)

    tenant = models.OneToOneField(Tenant, models.CASCADE, related_name="+", verbose_name=_("tenant"))
    daily_tasks = models.PositiveIntegerField(_("tasks a day"), null=True, blank=True)
    daily_tokens = models.PositiveBigIntegerField(_("tokens a day"), null=True, blank=True)
    monthly_cost = MoneyField(_("cost a month"), null=True, blank=True)
    currency = _currency_field()

    class Meta:
        verbose_name = _("tenant budget")
        verbose_name_plural = _("tenant budgets")

    def __str__(self) -> str:
        return str(self.tenant)
