"""A form that is sent twice is carried out once, and both requests get the same answer.

Django masks the CSRF token anew for each page, so two requests with the same session, address and fields come from
one showing of one form. The answer may hold a secret. Its key is derived from the request, which is stored nowhere.
"""

import base64
import json
import time
from collections.abc import Callable
from contextlib import suppress
from datetime import timedelta

from cryptography.fernet import Fernet
from django.db import DatabaseError
from django.http import HttpRequest, HttpResponse
from django.middleware.csrf import CSRF_TOKEN_LENGTH
from django.utils import timezone
from django.utils.crypto import salted_hmac
from django.utils.translation import gettext as _

from samovar.core.console.errors import refusal
from samovar.core.errors import Conflict
from samovar.core.models import Submission

#: How long a repeat waits for the first request's answer.
PATIENCE = timedelta(minutes=2)
ANSWER_LIFE = timedelta(minutes=5)
RECORD_LIFE = timedelta(days=1)


class RepeatMiddleware:
    def __init__(self, get_response: Callable[[HttpRequest], HttpResponse]) -> None:
        self.get_response = get_response

    def __call__(self, request: HttpRequest) -> HttpResponse:
        if not _is_console_form(request):
            return self.get_response(request)
        sent = json.dumps([request.session.session_key, request.get_full_path(), sorted(request.POST.lists())])
        derived = salted_hmac("samovar.submission", sent, algorithm="sha512").digest()
        digest, cipher = derived[:32].hex(), Fernet(base64.urlsafe_b64encode(derived[32:]))
        while True:
            submission, is_first = Submission.objects.get_or_create(digest=digest)
            if is_first:
                return self._carry_out(request, submission, cipher)
            if submission.answered_at:
                is_kept = submission.sealed_answer and timezone.now() < submission.answered_at + ANSWER_LIFE
                return _unseal(submission.sealed_answer, cipher) if is_kept else _already_done(request)
            if timezone.now() > submission.created_at + PATIENCE:
                return _unanswered(request)
            time.sleep(0.1)

    def _carry_out(self, request: HttpRequest, submission: Submission, cipher: Fernet) -> HttpResponse:
        response, row = self.get_response(request), Submission.objects.filter(pk=submission.pk)
        with suppress(DatabaseError):  # the answer matters more than its copy
            if _is_refusal(response) or response.streaming:
                row.delete()
            else:
                row.update(sealed_answer=_seal(response, cipher), answered_at=timezone.now())
        return response


def prune() -> None:
    now = timezone.now()
    Submission.objects.filter(created_at__lt=now - RECORD_LIFE).delete()
    Submission.objects.filter(answered_at__lt=now - ANSWER_LIFE).exclude(sealed_answer="").update(sealed_answer="")


def _is_console_form(request: HttpRequest) -> bool:
    return (
        request.method == "POST"
        and request.path_info.startswith("/admin/")
        and request.user.is_authenticated
        and len(request.POST.get("csrfmiddlewaretoken", "")) == CSRF_TOKEN_LENGTH
    )


def _is_refusal(response: HttpResponse) -> bool:
    """Then nothing was done, and sending the form again is a new try."""
    context = getattr(response, "context_data", None) or {}
    return bool(response.status_code >= 400 or context.get("errors") or getattr(context.get("form"), "errors", None))


def _seal(response: HttpResponse, cipher: Fernet) -> str:
    cookies = [cookie.OutputString() for cookie in response.cookies.values()]  # one of them carries the message
    answer = [response.status_code, dict(response.headers), cookies, response.content.decode("latin-1")]
    return cipher.encrypt(json.dumps(answer).encode()).decode()


def _unseal(sealed: str, cipher: Fernet) -> HttpResponse:
    status, headers, cookies, content = json.loads(cipher.decrypt(sealed))
    response = HttpResponse(content.encode("latin-1"), status=status, headers=headers)
    for cookie in cookies:
        response.cookies.load(cookie)
    return response


def _already_done(request: HttpRequest) -> HttpResponse:
    message = _("This form was sent before, and was not carried out again.")
    return refusal(request, Conflict("already_sent", message, hint=_("To do it once more, open the page afresh.")))


def _unanswered(request: HttpRequest) -> HttpResponse:
    message = _("This form was sent before, and has had no answer yet.")
    return refusal(request, Conflict("already_sent", message, hint=_("Open the page afresh to see whether it worked.")))
