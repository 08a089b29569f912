"""From a webhook's bytes to a verified payload."""

import hashlib
import hmac
from collections.abc import Mapping
from urllib.parse import unquote_to_bytes

import msgspec
from msgspec import Struct

from gitea_agent.forge.objects import Comment, Issue, Job, Name, Pull, Repo, Run, User
from gitea_agent.models import TriggerKind
from samovar.core.errors import SamovarError, Unauthenticated

FORM = "application/x-www-form-urlencoded"
#: These show the outcome, and neither what was added nor what a review's inline comments say.
_POSSIBLE_TRIGGERS = {
    ("issue_assign", "assigned"): [TriggerKind.ASSIGNMENT],
    ("pull_request_assign", "assigned"): [TriggerKind.ASSIGNMENT],
    ("issue_label", "label_updated"): [TriggerKind.LABEL],
    ("pull_request_label", "label_updated"): [TriggerKind.LABEL],
    ("pull_request_review_request", "review_requested"): [TriggerKind.REVIEW_REQUEST],
    ("pull_request_review_comment", "reviewed"): [TriggerKind.REVIEW],
    ("pull_request_review_approved", "reviewed"): [TriggerKind.REVIEW],
    ("pull_request_review_rejected", "reviewed"): [TriggerKind.REVIEW, TriggerKind.CHANGES_REQUESTED],
}


class Former(Struct, frozen=True, rename={"text": "from"}):
    text: str = ""


class Changes(Struct, frozen=True):
    body: Former | None = None


class ForgejoRun(Run, frozen=True):
    """Forgejo's events of a run have no repository or sender beside it."""

    repository: Repo | None = None


class JobEvent(Job, frozen=True):
    head_sha: Name = ""


class Payload(Struct, frozen=True):
    repository: Repo | None = None
    sender: User | None = None
    action: Name = "created"
    issue: Issue | None = None
    pull_request: Pull | None = None
    comment: Comment | None = None
    changes: Changes | None = None
    workflow_run: Run | None = None
    workflow_job: JobEvent | None = None
    run: ForgejoRun | None = None
    # Of a commit status
    sha: Name = ""
    state: Name = ""
    # Of a push
    ref: str = ""
    before: str = ""
    after: str = ""

    @property
    def is_about_ci(self) -> bool:
        return bool(self.workflow_run or self.workflow_job or self.run or (self.sha and self.state))


class Hook(Struct, frozen=True):
    delivery: str
    event: str
    payload: Payload

    @property
    def is_test(self) -> bool:
        return self.event == "push" and bool(self.payload.before) and self.payload.before == self.payload.after

    @property
    def is_about_a_comment(self) -> bool:
        return self.event in ("issue_comment", "pull_request_comment")

    @property
    def is_about_an_issue(self) -> bool:
        """Or about a pull request: it was opened, edited or closed."""
        return self.event in ("issues", "pull_request")

    @property
    def possible_triggers(self) -> list[TriggerKind]:
        return _POSSIBLE_TRIGGERS.get((self.event, self.payload.action), [])


def read_hook(headers: Mapping[str, str], body: bytes, secret: str) -> Hook:
    """Check the signature, and only then parse. ``headers`` are found in any letter case."""
    if headers.get("Content-Type", "").lower().startswith(FORM):
        # Gitea signs the JSON that the form carries, not the form.
        body = unquote_to_bytes(body.removeprefix(b"payload=").replace(b"+", b" "))
    expected = hmac.new(secret.encode(), body, hashlib.sha256).hexdigest()
    given = headers.get("X-Gitea-Signature") or headers.get("X-Hub-Signature-256", "").removeprefix("sha256=")
    if not hmac.compare_digest(expected.encode(), given.strip().lower().encode(errors="replace")):
        raise Unauthenticated(
            "bad_signature" if given else "missing_signature",
            "The signature does not match." if given else "The delivery is not signed.",
            hint="Give the webhook the secret that `samovar gitea connect` prints.",
        )

    # X-Gitea-Event says "issue_comment" for two kinds of event, and "pull_request_comment" for a third.
    event = _header(headers, "X-Gitea-Event-Type" if "X-Gitea-Event-Type" in headers else "X-Gitea-Event")
    try:
        payload = msgspec.json.decode(body, type=Payload)
    except (msgspec.DecodeError, UnicodeError) as error:
        raise malformed(str(error)) from None
    except RecursionError:
        raise malformed("it is nested too deeply") from None
    return Hook(_header(headers, "X-Gitea-Delivery"), event, payload)


def malformed(cause: str) -> SamovarError:
    return SamovarError(
        "malformed_payload", f"The body is not a Gitea payload: {cause}.", hint="Use a webhook of the type Gitea."
    )


def _header(headers: Mapping[str, str], name: str) -> str:
    value = headers.get(name, "").strip()
    if not 0 < len(value) <= 64 or not value.isprintable():
        raise SamovarError("bad_header", f"The header {name} is missing, or longer than 64 characters.")
    return value
