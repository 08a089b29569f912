"""A failure is a code from ``failures.toml``, which has its sentences and its number of retries."""

import re
import tomllib
from datetime import datetime, timedelta
from pathlib import Path

from django.conf import settings
from django.utils.translation import get_language

from samovar.core.errors import SamovarError
from samovar.core.masking import mask

CATALOGUE = tomllib.loads(Path(__file__).with_suffix(".toml").read_text("utf-8"))
LONGEST_PAUSE = 600
DETAIL_LENGTH = 2000


class Failure(SamovarError):
    """``detail`` is for admins. ``shown`` also goes into the comment, which anyone may be able to read.

    ``until`` is when the cause is known to end, however far off that is.
    """

    def __init__(
        self, code: str, detail: str = "", *, shown: str = "", retry_after: int = 0, until: datetime | None = None
    ) -> None:
        self.shown = _tail(shown)
        self.detail = _tail(detail) or self.shown
        message, hint = sentences(code, "en", self.detail)
        self.retries: int = CATALOGUE[code].get("retries", 0)
        super().__init__(code, message, hint=hint, retryable=self.retries > 0)
        self.retry_after, self.until = retry_after, until

    def pause(self, retries_so_far: int) -> timedelta:
        doubled = settings.RETRY_SECONDS * 2 ** min(retries_so_far, 16)
        return timedelta(seconds=min(max(doubled, self.retry_after), LONGEST_PAUSE))

    def explained(self) -> SamovarError:
        """For the operator's eyes: the same error in their language, with its detail in the sentence."""
        message, hint = sentences(self.code, readers_language(), self.detail)
        detail = " ".join(self.detail.split())[-400:]
        return SamovarError(self.code, f"{message} ({detail})" if detail else message, hint=hint)


def sentences(code: str, language: str, detail: str) -> tuple[str, str]:
    """What happened, and what to do. An entry's ``causes`` have better advice for a detail that they recognise."""
    message, hint = CATALOGUE[code][language]
    known = (cause[language] for cause in CATALOGUE[code].get("causes", []) if re.search(cause["sign"], detail))
    return message, next(known, hint)


def readers_language() -> str:
    return "zh" if get_language() == "zh-hans" else "en"


def _tail(text: str) -> str:
    return mask(text).replace("\0", "").strip()[-DETAIL_LENGTH:]
