"""The Connections page, and the address to which an upstream's sign-in returns."""

from typing import Any

from csp.decorators import csp_replace
from django.contrib import messages
from django.contrib.auth.decorators import login_required
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.utils.translation import gettext as _
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_GET, require_http_methods

from capabilities.models import Upstream
from capabilities.oauth.addresses import issuer
from capabilities.upstreams import account_actions
from capabilities.upstreams.accounts import page_path
from samovar.core import scopes
from samovar.core.admin.pages import console_view, page, reporting_change, reporting_refusal
from samovar.core.identity import Caller, tenants_open_to


@csp_replace({"form-action": None})  # A browser holds the redirect that answers the form to this rule too.
@console_view()
@require_http_methods(["GET", "POST"])
def overview(request: HttpRequest, caller: Caller) -> HttpResponse:
    upstreams = list(account_actions.open_to(caller).select_related("tenant"))
    if request.method == "POST":
        with reporting_refusal(request):
            # The key names the upstream as the page showed it, so what was typed for one address goes to no other.
            if upstream := next((each for each in upstreams if each.account_key == request.POST.get("key")), None):
                return _act(request, upstream, caller)
            messages.error(request, _("The upstream was changed meanwhile, so nothing was connected."))
        return redirect("connections")
    accounts = {
        kind: {each.upstream_id: each for each in account_actions.accounts_of(caller, for_services=kind)}
        for kind in ([False, True] if caller.has(scopes.ADMIN) else [False])
    }
    cards = [(each, [(kind, found.get(each.pk)) for kind, found in accounts.items()]) for each in upstreams]
    about = {"cards": cards, "is_admin": caller.has(scopes.ADMIN), "site": issuer(request)}
    return page(request, "capabilities/connections.html", _("Connections"), **about)


def _act(request: HttpRequest, upstream: Upstream, by: Caller) -> HttpResponse:
    for_services = "for_services" in request.POST
    if "disconnect" in request.POST:
        with reporting_change(request, _("The account is disconnected.")):
            account_actions.disconnect(upstream, for_services=for_services, by=by)
    elif upstream.oauth:
        callback = issuer(request) + upstream.callback_path
        return redirect(account_actions.start_sign_in(upstream, callback, for_services=for_services, by=by))
    else:
        values = {name: request.POST.get(f"value-{name}", "") for name in upstream.personal_names}
        account_actions.connect(upstream, values, for_services=for_services, by=by)
        messages.success(request, _("The account is connected."))
    return redirect("connections")


@never_cache
@require_GET
@login_required
def callback(request: HttpRequest, tenant: str, rest: str) -> HttpResponse:
    user: Any = request.user
    with reporting_refusal(request):
        account_actions.finish_sign_in(request.GET.get("state", ""), request.build_absolute_uri(), user)
        messages.success(request, _("The account is connected."))
    if not tenants_open_to(user).filter(slug=tenant).exists():
        raise Http404
    return redirect(page_path(tenant))
