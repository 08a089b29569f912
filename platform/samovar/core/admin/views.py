"""The pages that show no rows: the REST reference, and ``doctor``'s checks."""

from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.utils.translation import gettext as _

from samovar.core import scopes
from samovar.core.admin.pages import console_view, page
from samovar.core.checkup import Level, check_names, run_checks
from samovar.core.identity import Caller

_TONES = {Level.OK: "good", Level.TODO: "info", Level.WARNING: "wary", Level.FAILED: "bad"}


@console_view()
def rest_reference(request: HttpRequest, caller: Caller) -> HttpResponse:
    return page(request, "console/rest.html", _("REST reference"))


@console_view(scopes.OPERATOR)
def checks(request: HttpRequest, caller: Caller) -> HttpResponse:
    """A check runs only when it is asked for: that of the model costs a turn."""
    if request.method == "POST":
        labels = {Level.OK: _("ok"), Level.TODO: _("to do"), Level.WARNING: _("warning"), Level.FAILED: _("failed")}
        found = [finding for _name, finding in run_checks([request.POST.get("check", "")])]
        rows = [(finding, _TONES[finding.level], labels[finding.level]) for finding in found]
        return render(request, "console/findings.html", {"findings": rows})
    return page(request, "console/checks.html", _("Checks"), names=check_names())
