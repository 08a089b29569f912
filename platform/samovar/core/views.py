from django.db import Error
from django.http import HttpRequest, JsonResponse
from django.views.decorators.http import require_safe

from samovar.core.workers import unserved_queues


@require_safe
def healthz(request: HttpRequest) -> JsonResponse:
    try:
        missing = [f"{queue} worker" for queue in unserved_queues()]
    except Error:
        missing = ["database"]
    return JsonResponse({"ok": not missing, "waitingFor": missing}, status=503 if missing else 200)
