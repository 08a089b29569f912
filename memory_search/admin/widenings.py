from typing import Any

from django import forms
from django.contrib import admin
from django.http import HttpRequest
from django.utils.translation import gettext_lazy as _

from memory_search.models import Widening
from samovar.core.admin.base import TenantAdmin


class WideningForm(forms.ModelForm):
    def clean(self) -> None:
        super().clean()
        project, reaches = self.cleaned_data.get("project"), self.cleaned_data.get("reaches")
        if project and reaches and (project == reaches or project.tenant_id != reaches.tenant_id):
            self.add_error("reaches", _("Choose another repository of the same tenant."))
        elif project:
            self.instance.tenant_id = project.tenant_id


@admin.register(Widening)
class WideningAdmin(TenantAdmin):
    introduction = _(
        "An agent recalls only its own repository's sessions. Widen that only where everyone who can read the "
        "repository may also read what its agents would then quote."
    )
    form = WideningForm
    fields = ["project", "reaches"]
    list_display = ["project", "reach"]
    list_select_related = ["project", "reaches"]

    def has_change_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return False

    @admin.display(description=_("may also recall"))
    def reach(self, widening: Widening) -> str:
        return str(widening.reaches or _("Everything that is shared with the tenant"))
