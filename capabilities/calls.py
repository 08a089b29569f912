"""A call, from any door: count it, look it up, authorize, check the input, execute, check the output, log."""

import random
import time
from functools import partial

from capabilities import calllog, catalogue
from capabilities.approvals.requests import ask
from capabilities.kernel import clock
from capabilities.kernel.definitions import NO_CHANNEL, Behavior, Call, Channel, Definition, Failure, Result, Risk
from capabilities.kernel.documents import Json
from capabilities.kernel.errors import ErrorCode, NotStarted, Refusal
from capabilities.kernel.execution import contain, execute
from capabilities.limits import idempotency, rate
from samovar.core.audit import audit
from samovar.core.identity import Caller
from samovar.core.models import Tenant


def invoke(
    caller: Caller,
    name: str,
    arguments: Json,
    *,
    idempotency_key: str = "",
    door: str = "python",
    channel: Channel = NO_CHANNEL,
) -> Result:
    """Call a capability by its code or portable name. A failure is a result too: this does not raise."""
    attempt = Attempt(caller, door, channel)
    try:
        rate.spend(caller)
        definition = attempt.admit(name, arguments)
        step = attempt.await_approval if definition.risk is Risk.HIGH else attempt.run
        if idempotency_key and (definition.behavior is Behavior.WRITE or definition.risk is Risk.HIGH):
            perform = partial(step, definition, arguments)
            result = idempotency.run_once(caller, idempotency_key, definition.code, arguments, perform)
        else:
            result = step(definition, arguments)
    except rate.RateLimited as refusal:
        result = attempt.failure(refusal)
        if refusal.again:
            return result  # A flood is logged once a minute.
    except Exception as error:
        result = attempt.failure(error)
    return attempt.finish(result)


def forward(caller: Caller, found: Definition | None, request: Json, channel: Channel) -> Json:
    """The same steps for a prompt or a resource, which have no result for a failure: this raises ``Refusal``."""
    attempt = Attempt(caller, "mcp", channel)
    try:
        rate.spend(caller)
        definition = attempt.authorize(found)
        answer = execute(definition, attempt.call, request).data or {}
    except Exception as error:
        result = attempt.failure(error)
        if not (isinstance(error, rate.RateLimited) and error.again):
            attempt.finish(result)
        raise attempt.refusal or error from None
    attempt.finish(Result(attempt.call.request_id, definition.code))
    return answer | {"_meta": answer.get("_meta", {}) | {"requestId": attempt.call.request_id}}


def log_reading(caller: Caller, read: list[Definition]) -> None:
    """For what the hub hands out by itself, which is an upstream's instructions. It counts as one list."""
    if read:
        rate.spend(caller, "list")
    for definition in read:
        attempt = Attempt(caller, "mcp")
        attempt.finish(Result(attempt.call.request_id, definition.code))


def new_request_id() -> str:
    """Starts with the time, so that the log's index on it grows at one end."""
    return f"{time.time_ns() // 10**6:012x}{random.getrandbits(80):020x}"


class Attempt:
    """The steps of one call, and what the log is to say of it."""

    def __init__(self, caller: Caller, door: str, channel: Channel = NO_CHANNEL) -> None:
        self.call = Call(caller, new_request_id(), clock.now(), channel)
        self._asker = caller  # `call.caller` gains the scopes of its grants.
        self._door = door
        self._started = time.perf_counter()
        # Empty until the name is known to be a capability's: any other is the caller's own text.
        self._code = ""
        self.refusal: Refusal | None = None

    def authorize(self, found: Definition | None) -> Definition:
        self._code = found.code if found else ""
        self.call.caller, definition = catalogue.authorize(self.call.caller, found)
        return definition

    def admit(self, name: str, arguments: Json) -> Definition:
        definition = self.authorize(catalogue.find(self.call.caller.tenant_id, name))
        if violation := definition.input.violation(arguments):
            raise Refusal(f"The arguments are not valid: {violation.message}.", schema_path=violation.schema_path)
        return definition

    def run(self, definition: Definition, arguments: Json) -> Result:
        caller, request_id = self.call.caller, self.call.request_id
        if definition.behavior is Behavior.WRITE:
            tenant = Tenant(pk=caller.tenant_id)
            audit(
                calllog.INVOKED,
                tenant,
                by=caller,
                called=definition.code,
                capability=definition.code,
                requestId=request_id,
                taskId=caller.task_id,
            )
        try:
            content = execute(definition, self.call, arguments)
        except NotStarted:
            raise
        except Refusal as refusal:
            return self.failure(refusal)
        return Result(request_id, definition.code, data=content.data, content=content.blocks or None)

    def await_approval(self, definition: Definition, arguments: Json) -> Result:
        approval_id = str(ask(self._asker, definition, arguments).uuid)
        return Result(
            self.call.request_id,
            definition.code,
            status="PENDING_APPROVAL",
            error_code=ErrorCode.PENDING_APPROVAL,
            message=f"This call has not run: it waits for a person's approval, with the id {approval_id}. "
            "Do not repeat it. capability.approval.get gives its result.",
            approval_id=approval_id,
        )

    def failure(self, error: Exception) -> Result:
        request_id = self.call.request_id
        refusal = error if isinstance(error, Refusal) else contain(error, request_id, ErrorCode.INTERNAL_ERROR)
        self.refusal = refusal
        own = refusal.content if isinstance(refusal, Failure) else None
        return Result(
            request_id,
            "" if refusal.code is ErrorCode.CAPABILITY_NOT_FOUND else self._code,
            status="ERROR",
            data=own.data if own else None,
            content=(own.blocks or None) if own else None,
            error_code=refusal.code,
            message=refusal.message,
            retry_after=refusal.retry_after,
        )

    def finish(self, result: Result) -> Result:
        caller, refusal = self.call.caller, self.refusal
        result.duration_ms = round((time.perf_counter() - self._started) * 1000, 3)
        entry = calllog.Entry(
            created_at=self.call.now,
            tenant_id=caller.tenant_id,
            request_id=self.call.request_id,
            client=caller.client,
            user_id=caller.user_id,
            username=caller.username,
            token_id=caller.token_id,
            org=caller.org,
            task_id=caller.task_id,
            door=self._door,
            capability=result.capability_code,
            outcome=str(result.error_code or "SUCCESS"),
            schema_path=ascii(refusal.schema_path)[1:-1][:255] if refusal else "",
            duration_ms=result.duration_ms,
            hidden=f"{self._code}: {refusal.hidden_as}" if refusal and refusal.hidden_as else "",
        )
        calllog.record(entry)
        return result
