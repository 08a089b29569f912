"""The archive, which is the record of every session, and the folders and files that feed it."""

import secrets

from django.db import models
from django.utils.translation import gettext_lazy as _

from samovar.core import masking
from samovar.core.models import AgentLog, Project, Tenant, User

#: The owner (``Session.keeper``) of what the server reads itself. That of a pushed session names who pushed it.
SOURCE = "source"
BOT = "bot"


def strip_secret(owner: str) -> str:
    """A token without a user is a new owner with each secret. This is what they have in common: its name."""
    return owner.rpartition("#")[0] if owner.startswith("token:") else owner


def new_stamp() -> str:
    return secrets.token_hex(8)


def masking_revision() -> int:
    return masking.REVISION


class ToolName(models.TextChoices):
    DSH = "dsh", "dsh"
    CLAUDE_CODE = "claude-code", "Claude Code"
    CODEX = "codex", "Codex"
    OPENCODE = "opencode", "opencode"
    GEMINI_CLI = "gemini-cli", "Gemini CLI"
    QWEN_CODE = "qwen-code", "Qwen Code"
    KIMI_CODE = "kimi-code", "Kimi Code"


class Archive(models.Model):
    """A tenant's count of changes. Every change locks this row, so revisions are in the order of their commits."""

    tenant = models.OneToOneField(Tenant, models.CASCADE, related_name="+")
    identity = models.CharField(max_length=16, default=new_stamp)
    revision = models.BigIntegerField(default=0)
    #: Changes whenever a session comes or goes, or who may see one does.
    access = models.CharField(max_length=16, default=new_stamp)
    reindexed = models.PositiveIntegerField(default=0)
    #: The revision of the masking rules that all of its text has been through, and how far the next one has come.
    masked = models.PositiveIntegerField(default=masking_revision)
    masking = models.JSONField(default=dict)
    #: Counts the times that text was rewritten, after each of which every index erases what it had.
    erasures = models.PositiveIntegerField(default=0)
    #: The bytes that were deleted, and that the database has not yet given back to the disk.
    freed = models.BigIntegerField(default=0)

    def __str__(self) -> str:
        return f"{self.identity} {self.revision} {self.access} {self.reindexed}"

    @property
    def audit_name(self) -> str:
        return ""


class Source(models.Model):
    """A log or a folder of logs, which the machine that has it follows."""

    tenant = models.ForeignKey(Tenant, models.CASCADE, related_name="+", verbose_name=_("tenant"))
    host = models.CharField(_("host"), max_length=64)
    path = models.TextField(_("path"))
    keep_shadowed = models.BooleanField(_("keep text that dsh compacted away"), default=False)
    shared_with_tenant = models.BooleanField(default=False)
    shared_with_readers = models.BooleanField(default=False)
    shared_with_project = models.BooleanField(default=False)
    hidden_from_admins = models.BooleanField(default=False)
    #: A digest of its files' sizes and times, so that a sweep that finds no change reads no other row.
    listing = models.CharField(max_length=32, blank=True)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["tenant", "host", "path"], name="one_source_per_path")]
        verbose_name = _("log folder")
        verbose_name_plural = _("log folders")

    def __str__(self) -> str:
        return self.path


class Session(models.Model):
    tenant = models.ForeignKey(Tenant, models.CASCADE, related_name="+", db_index=False, verbose_name=_("tenant"))
    tool = models.CharField(_("tool"), max_length=16, choices=ToolName)
    native_id = models.CharField(_("id"), max_length=200)
    #: Its name in the indexes. One that is removed and read again gets a new one, unknown to a host that lags.
    key = models.CharField(max_length=16, unique=True, default=new_stamp)

    keeper = models.CharField(max_length=128)
    owner = models.ForeignKey(User, models.CASCADE, null=True, related_name="+", verbose_name=_("owner"))
    source = models.ForeignKey(Source, models.CASCADE, null=True, related_name="sessions")
    agent_log = models.ForeignKey(AgentLog, models.SET_NULL, null=True, related_name="+")
    project = models.ForeignKey(Project, models.SET_NULL, null=True, related_name="+", verbose_name=_("project"))
    shared_with_tenant = models.BooleanField(_("shared with the tenant"), default=False)
    shared_with_project = models.BooleanField(_("shared with its repository's agents"), default=False)
    shared_with_readers = models.BooleanField(default=False)
    #: Someone closed it to everyone, before unshared sessions were the admins'. The next choice ends this.
    hidden_from_admins = models.BooleanField(default=False)
    #: Someone chose for this session, so no standing rule changes its sharing or its project.
    chosen = models.BooleanField(default=False)

    title = models.TextField(_("title"), blank=True)
    cwd = models.TextField(_("working folder"), blank=True)
    branch = models.TextField(_("branch"), blank=True)
    parent = models.TextField(_("parent session"), blank=True)
    #: The id of the session that it is shared and removed with.
    part_of = models.CharField(max_length=200, blank=True)
    remotes = models.JSONField(default=list)
    url = models.TextField(blank=True)
    labels = models.JSONField(default=dict)

    event_count = models.PositiveIntegerField(_("events"), default=0)
    first_time = models.BigIntegerField(default=0)
    last_time = models.BigIntegerField(default=0)
    last_seq = models.IntegerField(default=-1)
    shadowed = models.JSONField(default=list)
    keep_shadowed = models.BooleanField(default=False)
    #: Once its log has begun again: what is added to the log's seqs, the time of the last event before that, and the
    #: session's seq for each of the log's that repeats such an event.
    seq_offset = models.IntegerField(default=0)
    restarted_after = models.BigIntegerField(default=0)
    repeated = models.JSONField(default=dict)
    corrupt = models.PositiveIntegerField(default=0)
    problems = models.JSONField(default=list)
    #: The records of types that its reader does not know: how many in all, and of each type.
    unknown = models.PositiveIntegerField(default=0)
    unknown_types = models.JSONField(default=dict)
    #: The files of saved output that could not be read: how many, and the first few with their causes.
    unread = models.PositiveIntegerField(default=0)
    unread_files = models.JSONField(default=list)

    cursor = models.BinaryField(default=b"")
    revision = models.BigIntegerField(default=0)
    #: Counts the changes to events that are already archived, after each of which an index rebuilds the session.
    build = models.PositiveIntegerField(default=0)
    #: Reading its log again has changed events. ``build`` goes up when that is over, so an index rebuilds it once.
    revised = models.BooleanField(default=False)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["tenant", "native_id", "tool"], name="one_session_per_id")]
        indexes = [
            models.Index(fields=["tenant", "revision"], name="session_by_revision"),
            models.Index(fields=["tenant", "-last_time"], name="session_by_time"),
            models.Index(fields=["tenant", "part_of"], condition=~models.Q(part_of=""), name="session_parts"),
            models.Index(
                fields=["tenant", "project", "keeper"],
                condition=models.Q(shared_with_readers=True),
                name="session_for_readers",
            ),
        ]
        verbose_name = _("session")
        verbose_name_plural = _("sessions")

    def __str__(self) -> str:
        return self.title or self.native_id[:8]

    @property
    def audit_name(self) -> str:
        return self.native_id[:8]  # The title may be private.

    @property
    def pushed(self) -> bool:
        return self.keeper not in (SOURCE, BOT)


class Chunk(models.Model):
    """A run of a session's events: MessagePack, compressed with zstd."""

    session = models.ForeignKey(Session, models.CASCADE, related_name="chunks", db_index=False)
    last_seq = models.IntegerField()
    size = models.PositiveIntegerField()
    data = models.BinaryField()

    class Meta:
        constraints = [models.UniqueConstraint(fields=["session", "last_seq"], name="one_chunk_per_seq")]

    def __str__(self) -> str:
        return f"{self.session_id}:{self.last_seq}"


class LogFile(models.Model):
    """A file on one machine. It has work waiting while what was ``seen`` of it is not what was ``read``."""

    tenant = models.ForeignKey(Tenant, models.CASCADE, related_name="+")
    host = models.CharField(max_length=64)
    source = models.ForeignKey(Source, models.CASCADE, null=True, related_name="files", db_index=False)
    agent_log = models.OneToOneField(AgentLog, models.CASCADE, null=True, related_name="file")
    path = models.TextField()
    seen = models.TextField()
    read = models.TextField(blank=True)
    size = models.BigIntegerField(default=0)
    offset = models.BigIntegerField(default=0)
    torn = models.BooleanField(default=False)
    error = models.TextField(blank=True)
    #: The ``updated_at`` of the bot's log when it was last looked at.
    announced_at = models.DateTimeField(null=True)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["source", "path"], name="one_row_per_file")]
        indexes = [models.Index(fields=["host"], condition=~models.Q(read=models.F("seen")), name="unread_files")]

    def __str__(self) -> str:
        return self.path


class Forgotten(models.Model):
    """The id of a removed session, so that its log, which is still there, is not read again."""

    tenant = models.ForeignKey(Tenant, models.CASCADE, related_name="+", db_index=False)
    tool = models.CharField(max_length=16)
    native_id = models.CharField(max_length=200)
    #: As ``strip_secret`` gives it, so that a new secret does not bring the session back.
    keeper = models.CharField(max_length=128)

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["tenant", "native_id", "tool", "keeper"], name="forgotten_once"),
        ]

    def __str__(self) -> str:
        return self.native_id


class Widening(models.Model):
    """Lets one repository's agents recall more than their own repository's sessions."""

    tenant = models.ForeignKey(Tenant, models.CASCADE, related_name="+", verbose_name=_("tenant"))
    project = models.ForeignKey(Project, models.CASCADE, related_name="+", verbose_name=_("agents of"))
    reaches = models.ForeignKey(
        Project,
        models.CASCADE,
        null=True,
        blank=True,
        related_name="+",
        verbose_name=_("may also recall"),
        help_text=_("Leave it empty for everything that is shared with the tenant. Agents quote what they recall."),
    )

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["project", "reaches"], name="one_widening_per_pair"),
            models.UniqueConstraint(fields=["project"], condition=models.Q(reaches=None), name="one_widening_to_all"),
        ]
        verbose_name = _("wider recall")
        verbose_name_plural = _("wider recall")

    def __str__(self) -> str:
        return f"{self.project} → {self.reaches or self.tenant}"
