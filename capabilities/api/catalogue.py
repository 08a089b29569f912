"""The kernel through REST: the same policy, rate limit and log as over MCP."""

from typing import Any

import msgspec
from drf_spectacular.utils import OpenApiParameter, extend_schema, extend_schema_serializer
from rest_framework import serializers, viewsets
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.utils.urls import replace_query_param

from capabilities import calls, catalogue
from capabilities.kernel import documents
from capabilities.kernel.definitions import Behavior, Definition, Result, Risk
from capabilities.kernel.errors import ErrorCode, Refusal
from capabilities.limits import idempotency
from samovar.core import scopes
from samovar.core.api.base import CallerMixin, CamelCase, validated
from samovar.core.errors import SamovarError, error_body
from samovar.core.identity import Caller
from samovar.core.tokens import find_token

# Any other failure is the tool's own, and gets 424: a proxy might answer a 502 or a 504 by sending the call again.
_STATUS: dict[ErrorCode | None, int] = {
    None: 200,
    ErrorCode.PENDING_APPROVAL: 202,
    ErrorCode.INVALID_ARGUMENT: 400,
    ErrorCode.FORBIDDEN: 403,
    ErrorCode.CAPABILITY_NOT_FOUND: 404,
    ErrorCode.IDEMPOTENCY_CONFLICT: 409,
    ErrorCode.RATE_LIMITED: 429,
    ErrorCode.INTERNAL_ERROR: 500,
    ErrorCode.UNAVAILABLE: 503,
}
_BEFORE_A_CALL = {401: ErrorCode.UNAUTHENTICATED, 403: ErrorCode.FORBIDDEN, 503: ErrorCode.UNAVAILABLE}


class CapabilitySerializer(CamelCase):
    code = serializers.CharField()
    name = serializers.CharField(help_text="What this caller's MCP client is shown.")
    portable_name = serializers.CharField()
    version = serializers.CharField()
    description = serializers.CharField()
    behavior = serializers.ChoiceField(list(map(str, Behavior)))
    risk_level = serializers.ChoiceField(list(map(str, Risk)))
    upstream = serializers.CharField(allow_blank=True)
    input_schema = serializers.DictField()
    output_schema = serializers.DictField(allow_null=True)
    callable = serializers.BooleanField()


@extend_schema_serializer(many=False)
class CapabilityPageSerializer(CamelCase):
    results = CapabilitySerializer(many=True)
    next = serializers.URLField(allow_null=True)


class AsTokenSerializer(CamelCase):
    as_token = serializers.CharField(required=False, help_text="The name of a token that the caller manages.")


class PagingSerializer(AsTokenSerializer):
    cursor = serializers.CharField(required=False)
    limit = serializers.IntegerField(min_value=1, max_value=1000, required=False)


class InvocationSerializer(CamelCase):
    arguments = serializers.DictField(default=dict)
    idempotency_key = serializers.CharField(required=False, max_length=idempotency.MAX_KEY_LENGTH)

    def to_internal_value(self, data: Any) -> Any:
        # Arguments put beside `arguments` by mistake would otherwise be dropped, and the call made without them.
        if isinstance(data, dict) and data.keys() - self.fields.keys():
            raise serializers.ValidationError({"arguments": ['Send the arguments inside "arguments".']})
        return super().to_internal_value(data)


class ResultSerializer(CamelCase):
    ok = serializers.BooleanField()
    request_id = serializers.CharField()
    capability_code = serializers.CharField(allow_blank=True)
    status = serializers.CharField(help_text="SUCCESS, ERROR or PENDING_APPROVAL.")
    data = serializers.DictField(allow_null=True)  # type: ignore[assignment]
    content = serializers.ListField(child=serializers.DictField(), allow_null=True)
    error_code = serializers.CharField(allow_null=True)
    message = serializers.CharField(allow_blank=True)
    hint = serializers.CharField(allow_blank=True)
    duration_ms = serializers.FloatField()
    approval_id = serializers.UUIDField(allow_null=True)
    retry_after = serializers.IntegerField(allow_null=True)


class ExplanationSerializer(CamelCase):
    capability = serializers.CharField()
    discover = serializers.BooleanField()
    invoke = serializers.BooleanField()
    rule = serializers.CharField()
    error_code = serializers.CharField(allow_null=True)
    notes = serializers.ListField(child=serializers.CharField())


def result_body(result: Result) -> dict[str, Any]:
    return {"ok": result.ok, **result.as_json(), "hint": ""}


_CODE = OpenApiParameter("code", str, OpenApiParameter.PATH, description="A code, or a portable name.")
_KEY = OpenApiParameter("Idempotency-Key", str, OpenApiParameter.HEADER, description="A write with it happens once.")


class CapabilityViewSet(CallerMixin, viewsets.ViewSet):
    """The tools that the caller may discover."""

    read_scope = write_scope = ""
    lookup_field = "code"
    lookup_value_regex = "[^/]+"
    body_limit = documents.MAX_BYTES

    def handle_exception(self, exc: Exception) -> Response:
        """``invoke`` has the hub's error codes alone, as MCP does. The other routes have REST's, in lower case."""
        if isinstance(exc, Refusal):
            body = error_body(SamovarError(exc.code.lower(), exc.message))
            response = _respond(body, exc.code, exc.retry_after)
        else:
            response = super().handle_exception(exc)
        if self.action == "invoke":
            response.data["errorCode"] = _BEFORE_A_CALL.get(response.status_code, ErrorCode.INVALID_ARGUMENT)
        return response

    @extend_schema(operation_id="capabilities_list", parameters=[PagingSerializer], responses=CapabilityPageSerializer)
    def list(self, request: Request) -> Response:
        """In the order of their codes, as over MCP. A page has `next`, and no `previous`."""
        query = validated(PagingSerializer, request.query_params)
        caller = self._viewer(query)
        page = catalogue.page_for(caller, query.get("cursor"), query.get("limit"))
        may_call = {each.code for each, decision in catalogue.decisions_for(caller) if decision.invoke}
        following = page.next_cursor and replace_query_param(request.build_absolute_uri(), "cursor", page.next_cursor)
        results = [_describe(each, caller, each.code in may_call) for each in page.definitions]
        return Response({"results": results, "next": following})

    @extend_schema(parameters=[_CODE, AsTokenSerializer], responses=CapabilitySerializer)
    def retrieve(self, request: Request, code: str) -> Response:
        caller = self._viewer(validated(AsTokenSerializer, request.query_params))
        definition, decision = catalogue.discover(caller, code)
        return Response(_describe(definition, caller, decision.invoke))

    @extend_schema(
        parameters=[_CODE, _KEY],
        request=InvocationSerializer,
        responses=dict.fromkeys([200, 202, 424], ResultSerializer),
    )
    @action(["POST"], detail=True)
    def invoke(self, request: Request, code: str) -> Response:
        """Call a tool. 202 is a call that waits for approval, and 424 one that the tool failed.

        Here `errorCode` is always one of the hub's codes, in capitals, as over MCP.
        """
        given = validated(InvocationSerializer, request.data)
        documents.check_depth(given["arguments"])
        key = given.get("idempotency_key") or request.headers.get("Idempotency-Key", "")
        result = calls.invoke(self.caller, code, given["arguments"], idempotency_key=key, door="rest")
        return _respond(result_body(result), result.error_code, result.retry_after)

    @extend_schema(parameters=[_CODE, AsTokenSerializer], responses=ExplanationSerializer)
    @action(["GET"], detail=True)
    def explain(self, request: Request, code: str) -> Response:
        """Which rule allows or denies the tool. It tells that hidden tools exist, so it is for admins."""
        by = self.caller
        by.require(scopes.ADMIN)
        name = validated(AsTokenSerializer, request.query_params).get("as_token")
        explanation = (
            catalogue.explain_token(find_token(name, by=by), code, by=by)
            if name
            else catalogue.explain(by, code, by=by)
        )
        return Response(msgspec.to_builtins(explanation))

    def _viewer(self, query: dict[str, Any]) -> Caller:
        name = query.get("as_token")
        return catalogue.view_as(find_token(name, by=self.caller)) if name else self.caller


def _describe(definition: Definition, caller: Caller, may_call: bool) -> dict[str, Any]:
    return {**definition.as_json(), "name": definition.name_for(caller), "callable": may_call}


def _respond(body: dict[str, Any], code: ErrorCode | None, retry_after: int | None) -> Response:
    return Response(body, _STATUS.get(code, 424), headers={"Retry-After": str(retry_after)} if retry_after else None)
