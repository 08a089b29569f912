import logging
from uuid import UUID

from django.http import HttpRequest, JsonResponse
from django.views.decorators.csrf import csrf_exempt
from django.views.decorators.http import require_POST

from gitea_agent.forge.payloads import read_hook
from gitea_agent.intake.receive import is_own_progress, note_ci, note_push, receive
from gitea_agent.models import Delivery, FormerHook, Instance
from samovar.core.errors import NotFound, SamovarError, Unavailable, error_body
from samovar.core.lib.outages import DATABASE_OUTAGES
from samovar.core.web.bodies import read_body

logger = logging.getLogger(__name__)

#: Real deliveries have 5 to 20 kB, and Gitea repeats an issue's body in each.
LARGEST_BODY = 4 * 2**20


@csrf_exempt
@require_POST
def webhook(request: HttpRequest, key: UUID) -> JsonResponse:
    try:
        return _answer(request, key)
    except SamovarError as refusal:
        error = refusal
    except DATABASE_OUTAGES:
        error = Unavailable()
    # Only the log hears of it: whoever cannot sign must not be able to write a row.
    logger.warning("a webhook was refused: %s", error.code)
    return JsonResponse(error_body(error), status=error.status)


def _answer(request: HttpRequest, key: UUID) -> JsonResponse:
    body = read_body(request, LARGEST_BODY)
    if instance := Instance.objects.filter(hook_key=key).first():
        secret = instance.hook_secret
    elif former := FormerHook.objects.filter(key=key).first():
        instance, secret = former.instance, former.secret
    else:
        raise NotFound("unknown_webhook", "No Gitea is connected here.", hint="Run `samovar gitea connect`.")
    hook = read_hook(request.headers, body, secret)
    if hook.payload.is_about_ci:
        note_ci(instance, hook.payload)
    if is_a_push := hook.event == "push" and bool(hook.payload.ref) and not hook.is_test:
        note_push(instance, hook.payload)
    if is_a_push or hook.payload.is_about_ci or is_own_progress(instance, hook):
        return JsonResponse({"ok": True, "outcome": "noted", "reason": "", "taskId": None})
    delivery, is_new = receive(instance, hook)
    outcome = delivery.outcome if is_new else Delivery.Outcome.DUPLICATE
    # Gitea shows this answer in the webhook's history, where people look first.
    answer = {"ok": True, "outcome": outcome, "reason": delivery.reason, "taskId": delivery.task_id}
    return JsonResponse(answer, status=202 if outcome in ("accepted", "pending") else 200)
