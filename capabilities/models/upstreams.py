import difflib
import json
import shlex
from urllib.parse import urlsplit

from django.core.validators import MaxValueValidator, MinValueValidator, RegexValidator
from django.db import models
from django.db.models import F, Q
from django.utils.translation import gettext_lazy as _

from capabilities.kernel.definitions import Kind, Risk
from capabilities.kernel.documents import for_review
from samovar.core.encryption import EncryptedTextField
from samovar.core.masking import mask
from samovar.core.models import Tenant


class Upstream(models.Model):
    """Another MCP server, reached at a URL or started as a command."""

    tenant = models.ForeignKey(Tenant, models.CASCADE, related_name="upstreams", verbose_name=_("tenant"))
    name = models.CharField(
        _("name"),
        max_length=32,
        validators=[
            RegexValidator(r"\A[a-z][a-z0-9_-]*\Z", _("Start with a letter; use lower-case letters, digits, _ and -."))
        ],
        help_text=_("Its tools are called NAME.tool."),
    )
    # Encrypted too: many servers take their key in the URL, or as an argument.
    url = EncryptedTextField(_("URL"), blank=True)
    command = EncryptedTextField(_("command"), blank=True)
    #: A JSON object: the headers for a URL, or the environment for a command.
    credentials = EncryptedTextField(blank=True)
    #: An address that the operator chose needs no entry in the list of allowed hosts.
    set_by_operator = models.BooleanField(default=False, editable=False)
    #: Where a command runs. Empty is the server's own working folder.
    folder = models.TextField(_("working folder"), blank=True)
    shared = models.BooleanField(
        _("one session for all callers"),
        default=False,
        help_text=_("Then each caller can see what another left there, such as a login or an open page."),
    )
    #: The headers or variables that each user gives for themselves.
    personal_names = models.JSONField(default=list, blank=True)
    oauth = models.BooleanField(_("each user signs in by OAuth"), default=False)
    oauth_scopes = models.CharField(_("OAuth scopes"), max_length=1000, blank=True)
    #: Empty when Samovar registers itself.
    client_id = models.CharField(_("client id"), max_length=500, blank=True)
    client_secret = EncryptedTextField(_("client secret"), blank=True)
    #: The authorization server that the client first met. Its secret goes to no other.
    issuer = models.TextField(blank=True, editable=False)
    #: Empty unless each user has an account. It changes with the address and with what is asked, which ends them all.
    account_key = models.CharField(max_length=32, blank=True, editable=False)
    timeout = models.PositiveIntegerField(
        _("seconds for a call"), default=30, validators=[MinValueValidator(1), MaxValueValidator(600)]
    )
    enabled = models.BooleanField(_("enabled"), default=False)
    changed_at = models.DateTimeField(_("changed"), auto_now=True)
    refreshed_at = models.DateTimeField(_("last read"), null=True, editable=False)
    error = models.TextField(_("error"), blank=True, editable=False)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["tenant", "name"], name="one_upstream_per_name")]
        ordering = ["name"]
        verbose_name = _("upstream")
        verbose_name_plural = _("upstreams")

    def __str__(self) -> str:
        return self.name

    @property
    def address(self) -> str:
        """Fit to be shown: without the path, the query or the arguments, where a key may be."""
        if words := shlex.split(self.command):
            return mask(words[0]) + (" …" if len(words) > 1 else "")
        if not self.url:
            return ""
        parts = urlsplit(self.url)
        path = parts.path if parts.path in ("", "/", "/mcp", "/mcp/") else "/…"
        return mask(f"{parts.scheme}://{parts.netloc}{path}") + (" …" if "?" in self.url else "")

    @property
    def callback_path(self) -> str:
        """Made of names, so that a client can be registered before the upstream is added."""
        return f"/oauth/callback/{self.tenant.slug}/{self.name}"

    @property
    def secrets(self) -> dict[str, str]:
        return json.loads(self.credentials or "{}")


class UpstreamToolQuerySet(models.QuerySet["UpstreamTool"]):
    def served(self) -> "UpstreamToolQuerySet":
        return self.filter(upstream__enabled=True, enabled=True, problem="", accepted_digest=F("offered_digest"))

    def awaiting_review(self) -> "UpstreamToolQuerySet":
        return self.filter(enabled=True, problem="").exclude(accepted_digest=F("offered_digest"))


class UpstreamTool(models.Model):
    """A tool of an upstream, or another thing that it offers: as it is now, and as an admin last accepted it."""

    class State(models.TextChoices):
        NEW = "new", _("new")
        SERVED = "served", _("served")
        HELD = "held", _("changed, and held")
        OFF = "off", _("switched off")
        UNSERVABLE = "unservable", _("cannot be served")

    tenant = models.ForeignKey(Tenant, models.CASCADE, related_name="+", verbose_name=_("tenant"))
    upstream = models.ForeignKey(Upstream, models.CASCADE, related_name="tools", verbose_name=_("upstream"))
    kind = models.CharField(max_length=16, choices=[(kind.value, kind.value) for kind in Kind], default=Kind.TOOL.value)
    remote_name = models.CharField(_("name at the upstream"), max_length=255)
    code = models.CharField(_("name"), max_length=128)
    portable_name = models.CharField(max_length=64)
    # JSON as text: PostgreSQL's jsonb would reorder a schema's properties, and refuses \u0000.
    offered = models.TextField()
    offered_digest = models.CharField(max_length=64)
    accepted = models.TextField(blank=True)
    accepted_digest = models.CharField(max_length=64, blank=True)
    problem = models.TextField(_("why it cannot be served"), blank=True)
    enabled = models.BooleanField(_("enabled"), default=True)
    risk = models.CharField(
        _("risk"),
        max_length=8,
        choices=[(risk.value, risk.value) for risk in Risk],
        default=Risk.MEDIUM.value,
        help_text=_("Each call of a HIGH-risk tool waits for a person's approval."),
    )

    objects = UpstreamToolQuerySet.as_manager()

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["upstream", "kind", "remote_name"], name="one_entry_per_remote_name"),
            models.UniqueConstraint(
                fields=["tenant", "portable_name"], condition=Q(problem=""), name="one_tool_per_portable_name"
            ),
        ]
        ordering = ["code"]
        verbose_name = _("upstream tool")
        verbose_name_plural = _("upstream tools")

    def __str__(self) -> str:
        return self.code

    @property
    def state(self) -> "UpstreamTool.State":
        if self.problem:
            return self.State.UNSERVABLE
        if not self.enabled:
            return self.State.OFF
        if self.accepted_digest != self.offered_digest:
            return self.State.HELD if self.accepted else self.State.NEW
        return self.State.SERVED if self.upstream.enabled else self.State.OFF

    @property
    def description(self) -> str:
        return str(json.loads(self.offered).get("description", ""))

    @property
    def diff(self) -> str:
        """What accepting would change."""
        if self.problem or self.accepted_digest == self.offered_digest:
            return ""
        before, after = (for_review(text).splitlines() if text else [] for text in (self.accepted, self.offered))
        return "\n".join(difflib.unified_diff(before, after, "accepted", "offered", lineterm=""))


class UpstreamReview(models.Model):
    """The tools as a command, a REST client or a user of the console was last shown them."""

    upstream = models.ForeignKey(Upstream, models.CASCADE, related_name="reviews")
    client = models.CharField(max_length=255)
    #: By the tool's id.
    digests = models.JSONField(default=dict)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["upstream", "client"], name="one_review_per_client")]

    def __str__(self) -> str:
        return f"{self.upstream} as {self.client} saw it"
