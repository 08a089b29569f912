"""The home page, and the page that runs ``doctor``'s checks."""

from typing import Any

from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.utils.translation import gettext as _

from samovar.core import dashboard, scopes
from samovar.core.admin.pages import console_view, page
from samovar.core.checkup import Level, check_names, run_checks
from samovar.core.identity import Caller, caller_for_session

_TONES = {Level.OK: "good", Level.TODO: "info", Level.WARNING: "wary", Level.FAILED: "bad"}
_COOKIE = "samovar_checklist"


def home(request: HttpRequest) -> HttpResponse:
    """The checklist is open until its steps are done, or until someone who needs only some of them folds it."""
    if request.method == "POST":
        response = redirect("admin:index")
        choice = "folded" if "fold" in request.POST else "open"
        response.set_cookie(_COOKIE, choice, max_age=365 * 24 * 3600, httponly=True, samesite="Lax")
        return response
    caller = caller_for_session(request)
    found = dashboard.overview(caller)
    return page(
        request,
        "console/home.html",
        _("Home"),
        **found,
        done=sum(step.done for step in found["steps"]),
        folded=request.COOKIES.get(_COOKIE) == "folded",
        plots=[_plot(chart) for chart in found["charts"]],
        days=dashboard.DAYS,
        manages=caller.has(scopes.ADMIN),
    )


def _plot(chart: dashboard.Chart) -> dict[str, Any]:
    totals = {day: sum(series.values.get(day, 0) for series in chart.series) for day in dashboard.days()}
    top = max(totals.values())
    bars = [
        {
            "day": day,
            "parts": [
                {"series": series, "value": chart.show(value), "height": f"{100 * value / top:.1f}"}
                for series in chart.series
                if (value := series.values.get(day))
            ],
        }
        for day in totals
    ]
    return {"chart": chart, "bars": bars, "top": chart.show(top) if top else ""}


@console_view(scopes.OPERATOR)
def checks(request: HttpRequest, caller: Caller) -> HttpResponse:
    """A check runs only when it is asked for: that of the model costs a turn."""
    if request.method == "POST":
        labels = {Level.OK: _("ok"), Level.TODO: _("to do"), Level.WARNING: _("warning"), Level.FAILED: _("failed")}
        found = [finding for _name, finding in run_checks([request.POST.get("check", "")])]
        rows = [(finding, _TONES[finding.level], labels[finding.level]) for finding in found]
        return render(request, "console/findings.html", {"findings": rows})
    return page(request, "console/checks.html", _("Checks"), names=check_names())
