"""The tools, as the signed-in user or one of their tokens sees them, and a place to try one."""

import uuid
from typing import Any

from django import forms
from django.core import signing
from django.core.paginator import Paginator
from django.http import Http404, HttpRequest, HttpResponse
from django.utils.translation import gettext_lazy as _
from django.views.decorators.http import require_http_methods, require_safe

from capabilities import calls, catalogue
from capabilities.kernel import documents
from capabilities.kernel.documents import Json
from capabilities.kernel.errors import Refusal
from capabilities.limits import idempotency
from capabilities.models import Approval
from samovar.core import scopes
from samovar.core.admin.pages import ConsoleForm, page, reporting_refusal
from samovar.core.identity import Caller, caller_for_session
from samovar.core.tokens import tokens_of

PAGE_SIZE = 100
_BLANKS = {"string": "", "integer": 0, "number": 0, "boolean": False, "array": [], "object": {}}
_KINDS = {
    "string": _("text"),
    "integer": _("whole number"),
    "number": _("any number"),
    "boolean": _("true or false"),
    "array": _("list"),
    "object": _("named values"),
}
_SIGNER_SALT = "capabilities.call_form"


class CallForm(ConsoleForm):
    """Each showing has an idempotency key of its own, so sending it again gives the first result."""

    arguments = forms.CharField(
        label=_("Arguments, as JSON"), widget=forms.Textarea({"rows": 6, "spellcheck": "false"})
    )

    def clean_arguments(self) -> Json:
        try:
            return documents.parse_object(self.cleaned_data["arguments"].encode())
        except Refusal as refusal:
            raise forms.ValidationError(refusal.message) from None

    def new_key(self) -> str:
        return signing.dumps(uuid.uuid4().hex, salt=_SIGNER_SALT)

    def clean(self) -> dict[str, Any]:
        """A key is refused by the time that its call is forgotten."""
        signed = self.data.get("key")
        try:
            key = signing.loads(signed, salt=_SIGNER_SALT, max_age=idempotency.KEPT_FOR) if signed else ""
        except signing.BadSignature:
            raise forms.ValidationError(_("This page was too old, so nothing was called. Press Call again.")) from None
        return {**self.cleaned_data, "key": key}


@require_safe
def overview(request: HttpRequest) -> HttpResponse:
    user = caller_for_session(request)
    tokens = list(tokens_of(user).select_related("user").order_by("name"))
    chosen = next((token for token in tokens if str(token.pk) == request.GET.get("token")), None)
    rows: list[dict[str, Any]] = []
    with reporting_refusal(request):
        viewer = catalogue.view_as(chosen) if chosen else user
        words = request.GET.get("q", "").casefold().split()
        rows = [
            {"tool": tool, "name": tool.name_for(viewer), "decision": decision}
            for tool, decision in catalogue.decisions_for(viewer)
            # Why a tool is hidden from a token is for admins: to others, it does not exist.
            if decision.discover or (chosen and user.has(scopes.ADMIN))
            if all(word in f"{tool.code} {tool.description}".casefold() for word in words)
        ]
    rows.sort(key=lambda row: not row["decision"].discover)
    tools = Paginator(rows, PAGE_SIZE).get_page(request.GET.get("page"))
    return page(request, "capabilities/catalogue.html", _("Tool catalogue"), tools=tools, tokens=tokens, chosen=chosen)


@require_http_methods(["GET", "POST"])
def detail(request: HttpRequest, code: str) -> HttpResponse:
    """A call from here is the signed-in user's own, never a token's."""
    user = caller_for_session(request)
    try:
        tool, _decision = catalogue.discover(user, code)
    except Refusal:
        raise Http404 from None
    form = CallForm(request, initial={"arguments": _shown(_skeleton(tool.input.document))})
    schemas = {"input": _shown(tool.input.document), "output": tool.output and _shown(tool.output.document)}
    outcome = _call(user, tool.code, **form.cleaned_data) if form.is_valid() else {}
    about = {"tool": tool, "schemas": schemas, "arguments": _arguments(tool.input.document)}
    return page(request, "capabilities/tool.html", _("Tool catalogue"), form=form, **about, **outcome)


def _arguments(schema: Json) -> list[dict[str, Any]]:
    rows = []
    for name, given in schema.get("properties", {}).items():
        node = given if isinstance(given, dict) else {}
        types = [each.get("type") for each in [node, *node.get("anyOf", ())] if isinstance(each, dict)]
        named = [kind for each in types for kind in (each if isinstance(each, list) else [each])]
        kinds = [words for kind, words in _KINDS.items() if kind in named]
        about = {"description": node.get("description"), "is_required": name in schema.get("required", ())}
        rows.append({"name": name, "kinds": kinds, **about})
    return rows


def _call(user: Caller, code: str, arguments: Json, key: str) -> dict[str, Any]:
    result = calls.invoke(user, code, arguments, idempotency_key=key, door="console")
    approval = Approval.objects.filter(uuid=result.approval_id).first() if result.approval_id else None
    answer = result.data if result.data is not None else result.content
    return {"result": result, "answer": answer and _shown(answer), "approval": approval}


def _skeleton(schema: Json) -> Json:
    """The required arguments, each with an empty value of its type."""
    properties = schema.get("properties", {})
    kinds = {name: node.get("type") for name, node in properties.items() if isinstance(node, dict)}
    return {name: _BLANKS.get(str(kinds.get(name))) for name in schema.get("required", ())}


def _shown(value: Any) -> str:
    return documents.for_review(documents.dumps(value))
