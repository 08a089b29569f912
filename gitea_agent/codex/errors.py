"""What the error of a failed turn means."""

import re
from datetime import UTC, datetime, timedelta

from django.utils import timezone

from gitea_agent.codex.rpc import Json
from gitea_agent.messages.failures import Failure

_BY_NAME = {
    "unauthorized": "model_unauthorized",
    "modelNotFound": "model_not_found",
    "contextWindowExceeded": "model_context_exceeded",
    "rateLimitExceeded": "model_rate_limited",
    "sandboxError": "sandbox_unavailable",
    "badRequest": "model_refused",
    "other": "model_refused",  # an HTTP 400 comes as this
}
_BY_STATUS: dict[int | None, str] = {
    None: "model_unreachable",
    401: "model_unauthorized",
    403: "model_unauthorized",
    404: "model_not_found",
    429: "model_rate_limited",
    **dict.fromkeys((400, 413, 422), "model_refused"),
}
#: The history holds what only another account or provider can read.
_FOREIGN_HISTORY = re.compile(r"encrypted.content|item with id", re.IGNORECASE)
_RESET = re.compile(r"try again at (?:(\w{3} \d+)\w\w, (\d{4}) )?(\d+:\d\d [AP]M)", re.IGNORECASE)
_MINUTE = timedelta(minutes=1)


def failure_of(error: Json) -> Failure:
    detail = " ".join(filter(None, [error.get("message"), error.get("additionalDetails")]))
    info = error.get("codexErrorInfo")
    if info == "usageLimitExceeded":
        until = quota_returns(detail, timezone.now())
        return Failure("model_rate_limited" if until else "model_quota_spent", detail, until=until)
    if _FOREIGN_HISTORY.search(detail):
        return Failure("model_refused", detail)
    if isinstance(info, dict):
        status = next((each.get("httpStatusCode") for each in info.values() if isinstance(each, dict)), None)
        return Failure(_BY_STATUS.get(status, "model_error"), detail)
    if detail.startswith("stream disconnected"):  # also "other", but the thread is not at fault
        return Failure("model_error", detail)
    code = _BY_NAME.get(str(info), "model_error")
    return Failure(code, detail, shown=detail if code == "sandbox_unavailable" else "")


def quota_returns(message: str, now: datetime) -> datetime | None:
    """Codex passes ``resets_at`` on only in its message: without the seconds, and without the date if that is today."""
    if not (found := _RESET.search(message)):
        return None
    day = f"{found[1]} {found[2]}" if found[1] else f"{now:%b %d %Y}"
    named = datetime.strptime(f"{day} {found[3]}", "%b %d %Y %I:%M %p").replace(tzinfo=UTC)
    return max(named, now.replace(second=0, microsecond=0)) + _MINUTE
