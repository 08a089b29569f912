"""The home page."""

from typing import Any

from django.contrib import admin
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.template.response import TemplateResponse
from django.utils.translation import gettext as _

from samovar.core import dashboard, scopes
from samovar.core.identity import caller_for_session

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
    context = {
        **admin.site.each_context(request),
        **dict.fromkeys(["title", "content_title"], _("Home")),
        **found,
        "done": sum(step.done for step in found["steps"]),
        "folded": request.COOKIES.get(_COOKIE) == "folded",
        "plots": [_plot(chart) for chart in found["charts"]],
        "days": dashboard.DAYS,
        "manages": caller.has(scopes.ADMIN),
    }
    return TemplateResponse(request, "console/home.html", context)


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
