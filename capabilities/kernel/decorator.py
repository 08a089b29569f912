"""`@capability`: a typed function becomes a definition."""

import inspect
from collections.abc import Callable, Iterable
from typing import Any, get_type_hints

import msgspec

from capabilities.kernel.annotations import schema_for
from capabilities.kernel.definitions import DEFAULT_TIMEOUT, Behavior, Call, Definition, Risk
from capabilities.kernel.documents import Json
from capabilities.kernel.errors import DefinitionError, Refusal
from capabilities.kernel.schemas import Schema
from capabilities.kernel.subset import DIALECT


def capability(
    code: str,
    *,
    description: str | None = None,
    version: str = "1.0.0",
    behavior: Behavior = Behavior.READ_ONLY,
    risk: Risk = Risk.LOW,
    timeout: float | None = DEFAULT_TIMEOUT,
    scopes: Iterable[str] = (),
    tenants: Iterable[str] = (),
    orgs: Iterable[str] = (),
    bound: bool = False,
    restricted: bool = False,
    input_schema: Json | None = None,
    output_schema: Json | None = None,
) -> Callable[[Callable[..., Any]], Definition]:
    """Declare a capability, in an app's `capabilities.py`.

    The docstring is the description. A parameter annotated `Caller` or `Call` is filled in by
    the hub; the others are the arguments, and with the return type they give the schemas.
    With `input_schema`, the arguments are passed as keywords exactly as they were sent.
    """

    def define(function: Callable[..., Any]) -> Definition:
        try:
            signature = _Signature(function, typed=input_schema is None)
            takes = input_schema or schema_for(signature.arguments)
            gives = output_schema or schema_for(signature.returns)
            schemas = [Schema.strict({"$schema": DIALECT} | given) for given in (takes, gives)]
        except DefinitionError as error:
            raise DefinitionError(f"{code}: {error.message}", error.code) from None
        return Definition(
            code=code,
            description=description or inspect.getdoc(function) or "",
            input=schemas[0],
            output=schemas[1],
            executor=signature.execute,
            version=version,
            behavior=Behavior(behavior),
            risk=Risk(risk),
            timeout=timeout,
            scopes=_set_of(scopes),
            tenants=_set_of(tenants),
            orgs=_set_of(orgs),
            bound=bound,
            restricted=restricted,
        )

    return define


class _Signature:
    """Carries JSON into a function's parameters, and its return value back."""

    def __init__(self, function: Callable[..., Any], *, typed: bool) -> None:
        from samovar.core.identity import Caller  # Needs the models, which load after this package.

        if inspect.iscoroutinefunction(function):
            raise DefinitionError("an executor is a plain function, not an async one.")
        hints = get_type_hints(function, include_extras=True)
        self.function = function
        self.returns = hints.pop("return", Any)
        self.call_names = [name for name, hint in hints.items() if hint is Call]
        self.caller_names = [name for name, hint in hints.items() if hint is Caller]
        self.arguments: type[msgspec.Struct] | None = None
        if not typed:
            return
        fields = []
        for name, parameter in inspect.signature(function).parameters.items():
            if name not in hints or parameter.kind is parameter.VAR_KEYWORD:
                raise DefinitionError(f"annotate the parameter {name!r}, or give input_schema.")
            if hints[name] not in (Call, Caller):
                required = parameter.default is parameter.empty
                fields.append((name, hints[name], msgspec.NODEFAULT if required else parameter.default))
        self.arguments = msgspec.defstruct("Arguments", fields, rename="camel", kw_only=True)

    def execute(self, call: Call, arguments: Json) -> Any:
        if self.arguments is not None:
            try:
                # The schema has checked the types; lax conversion only lets 2.0 be the integer 2.
                parsed = msgspec.convert(arguments, self.arguments, strict=False)
            except msgspec.ValidationError as error:
                raise Refusal(f"The arguments are not valid: {error}.") from None
            arguments = msgspec.structs.asdict(parsed)
        given: Json = dict.fromkeys(self.call_names, call)
        given |= dict.fromkeys(self.caller_names, call.caller)
        # Through JSON and back, so that the output schema sees exactly what a client would.
        return msgspec.json.decode(msgspec.json.encode(self.function(**arguments | given)))


def _set_of(values: Iterable[str]) -> frozenset[str]:
    return frozenset([values] if isinstance(values, str) else values)
