from django.http import HttpRequest, HttpResponse
from django.utils.translation import gettext as _

from samovar.core.admin.pages import console_view, page
from samovar.core.identity import Caller


@console_view()
def rest_reference(request: HttpRequest, caller: Caller) -> HttpResponse:
    return page(request, "console/rest.html", _("REST reference"))
