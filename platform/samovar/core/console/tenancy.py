"""The tenant in a page's address: ``/admin/t/SLUG/…``.

Each tenant has a URL configuration of its own, so ``reverse`` keeps every link and redirect in the page's tenant.
"""

import re
from collections.abc import Callable
from functools import cache
from types import ModuleType
from typing import Any

from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect
from django.template.response import TemplateResponse
from django.urls import get_resolver, include, path, set_urlconf

from samovar.core.identity import tenant_of, tenants_open_to
from samovar.core.models import Tenant
from samovar.core.text import storable

_ADDRESS = re.compile(r"/admin/(?:t/(?P<slug>[-\w]+)(?:/|\Z))?(?P<page>.*)", re.DOTALL)


class TenantMiddleware:
    """A form's tenant comes first, then the address's. Without either, it is the one that the user chose last."""

    def __init__(self, get_response: Callable[[HttpRequest], HttpResponse]) -> None:
        self.get_response = get_response

    def __call__(self, request: HttpRequest) -> HttpResponse:
        if address := _ADDRESS.fullmatch(request.path_info):
            vars(request)["asked_path"] = request.path
            if request.user.is_authenticated and (usual := tenant_of(request)):
                slug = request.POST.get("_tenant") or address["slug"] or usual.slug
                _enter(request, usual if slug == usual.slug else open_tenant(request, slug))
            else:
                request.path_info = f"/admin/{address['page']}"  # which leads to sign-in, and from there back
        return self.get_response(request)


def open_tenant(request: HttpRequest, slug: str) -> Tenant:
    return get_object_or_404(tenants_open_to(request.user), slug=storable(slug))


def choose_tenant(request: HttpRequest, tenant_id: int) -> None:
    """Go on in this tenant, which must be open to the user. Addresses that name no tenant then lead to it."""
    if vars(request)["tenant"].pk != tenant_id:
        request.session["tenant"] = tenant_id
        _enter(request, Tenant.objects.get(pk=tenant_id))


def redirect_to_tenant(request: HttpRequest, response: HttpResponse) -> HttpResponse:
    """Send a browser on to the address that has the page's tenant. A script gets the page where it asked for it."""
    is_browsing = request.method == "GET" and "text/html" in request.headers.get("Accept", "")
    if is_browsing and isinstance(response, TemplateResponse) and vars(request)["asked_path"] != request.path:
        return redirect(request.get_full_path())
    return response


def _enter(request: HttpRequest, tenant: Tenant) -> None:
    address = _ADDRESS.fullmatch(request.path_info)
    assert address
    path_info = f"/admin/t/{tenant.slug}/{address['page']}"
    request.path, request.path_info = request.path.removesuffix(request.path_info) + path_info, path_info
    urlconf = _urlconf_for(tenant.slug)
    vars(request).update(tenant=tenant, urlconf=urlconf)
    set_urlconf(urlconf)


@cache
def _urlconf_for(slug: str) -> Any:
    """The root URL configuration, with the console under the address of one tenant."""
    root, urlconf = get_resolver().urlconf_module, ModuleType(f"urls.{slug}")
    routes = [
        path(f"admin/t/{slug}/", include(route.url_patterns)) if str(route.pattern) == "admin/" else route
        for route in vars(root)["urlpatterns"]
    ]
    vars(urlconf).update({name: value for name, value in vars(root).items() if name.startswith("handler")})
    vars(urlconf).update(urlpatterns=routes)
    return urlconf
