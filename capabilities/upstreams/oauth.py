"""Samovar as an upstream's OAuth client. The SDK takes each step; this says where it may go, and stores nothing."""

import asyncio
from collections.abc import Coroutine
from dataclasses import replace
from typing import Any, TypeVar

import httpx2
from django.utils.translation import gettext as _
from mcp.client.oauth import (
    AuthorizationRequiredError,
    Discovery,
    OAuthError,
    OAuthSteps,
    PendingAuthorization,
    PreRegistrationRequiredError,
    RegisteredClient,
    ServerSettings,
    StepContext,
    Tokens,
)

from capabilities.models import Upstream
from capabilities.upstreams.target import Target, check_url
from samovar.core.errors import SamovarError
from samovar.core.outbound import tls_context
from samovar.core.text import printable

#: For one step, with all its requests.
STEP_SECONDS = 30

T = TypeVar("T")
_steps = OAuthSteps()


class SignInEnded(SamovarError):
    """The tokens cannot be renewed, now or later."""


def discover(upstream: Upstream) -> Discovery:
    found = _run(upstream, _steps.discover(_context(upstream)))
    server = found.authorization_server
    for url in filter(None, (server.authorization_endpoint, server.token_endpoint)):
        _check_allowed(upstream, url)
    return found


def start(upstream: Upstream, found: Discovery, callback: str) -> PendingAuthorization:
    """Without a fixed client, each sign-in registers its own, so none depends on one that the server has forgotten."""
    # An answer must show which server it comes from (RFC 9700, 4.4.2). A fixed client has only one.
    context = _context(upstream, callback if upstream.client_id else callback + "/{issuer_hash}")

    async def authorize() -> PendingAuthorization:
        scopes = await _steps.select_scopes(context, found)
        return await _steps.start_authorization(context, found, await _steps.get_client(context, found, scopes), scopes)

    return _run(upstream, authorize())


def finish(upstream: Upstream, request: str, answer_url: str) -> str:
    pending = PendingAuthorization.model_validate_json(request)
    return _run(upstream, _steps.finish_authorization(_context(upstream), pending, answer_url)).model_dump_json()


def renew(upstream: Upstream, credentials: str) -> str:
    return _run(upstream, _steps.refresh(_context(upstream), tokens_in(credentials))).model_dump_json()


def revoke(upstream: Upstream, credentials: str) -> None:
    _run(upstream, _steps.revoke(_context(upstream), tokens_in(credentials)))


def tokens_in(credentials: str) -> Tokens:
    return Tokens.model_validate_json(credentials)


def _context(upstream: Upstream, redirect_uri: str | None = None) -> StepContext:
    async def check(request: httpx2.Request) -> None:
        _check_allowed(upstream, str(request.url))

    client = None
    if upstream.issuer:
        secret = upstream.client_secret or None
        client = RegisteredClient(issuer=upstream.issuer, client_id=upstream.client_id, client_secret=secret)
    settings = ServerSettings(
        client=client,
        scopes=upstream.oauth_scopes.split() or None,
        redirect_uri=redirect_uri,
        allow_fixed_redirect_uri=True,
        allow_insecure_http=True,  # For the two addresses that an admin chose. One that is discovered still needs TLS.
    )
    return StepContext(
        server_url=upstream.url,
        settings=settings,
        client_name="Samovar",
        http_client_factory=lambda: httpx2.AsyncClient(verify=tls_context(), event_hooks={"request": [check]}),
    )


def _check_allowed(upstream: Upstream, url: str) -> None:
    """The upstream chose this address, so even the operator's upstream is trusted only for its own origin."""
    check_url(url)
    target = Target.of(upstream)
    if httpx2.URL(url).join("/") != httpx2.URL(upstream.url).join("/"):
        target = replace(target, url=url, set_by_operator=False)
    target.check_allowed()


def _run(upstream: Upstream, step: Coroutine[Any, Any, T]) -> T:
    try:
        return asyncio.run(asyncio.wait_for(step, STEP_SECONDS))
    except PreRegistrationRequiredError:
        message = _("%(name)s does not let clients register themselves.") % {"name": upstream}
        hint = _("An admin must register Samovar there, and give the upstream its client id.")
        raise SamovarError("client_needed", message, hint=hint) from None
    except (OAuthError, TimeoutError) as error:
        # What follows the SDK's first sentence is advice for a programmer.
        cause = printable(Target.of(upstream).scrub(str(error).partition(". ")[0])) or _("no answer came in time")
        message = _("The sign-in at %(name)s failed: %(cause)s.") % {"name": upstream, "cause": cause}
        kind = SignInEnded if isinstance(error, AuthorizationRequiredError) else SamovarError
        raise kind("sign_in_failed", message) from None
