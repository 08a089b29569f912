"""A form carries a digest of each value that it showed, so that saving it cannot undo a change made since."""

import json
from functools import cached_property
from typing import Any

from django import forms
from django.http import QueryDict
from django.utils.crypto import salted_hmac
from django.utils.http import urlencode
from django.utils.translation import gettext as _


class _BoundField(forms.BoundField):
    def value(self) -> Any:
        form: Any = self.form
        return self.field.prepare_value(self.initial) if self.name in form.outdated else super().value()


class EditionMixin(forms.BaseForm):
    """``console/guard.html`` puts ``edition`` on the page. ``initial`` may also name values that have no field."""

    bound_field_class = _BoundField

    @cached_property
    def _digests(self) -> dict[str, str]:
        return {name: _digest(value) for name, value in self.initial.items()}

    @property
    def edition(self) -> str:
        return urlencode(self._digests)

    @cached_property
    def outdated(self) -> list[str]:
        """What has changed since the form was shown, unless the form now asks for the same."""
        if "_edition" not in self.data:
            return []
        shown = QueryDict(self.data["_edition"])
        changed = [name for name, digest in self._digests.items() if shown.get(name, _digest(None)) != digest]
        return [name for name in changed if name not in self.fields or name in self.changed_data]

    def full_clean(self) -> None:
        super().full_clean()
        if not self.outdated:
            return
        self.add_error(None, _("This was changed after the page was opened. Check the form, and save it again."))
        for name in self.fields.keys() & self.outdated:
            self.add_error(name, _("This is the newer value."))


def _digest(value: Any) -> str:
    text = json.dumps(value, sort_keys=True, default=lambda each: str(getattr(each, "pk", each)))
    return salted_hmac("samovar.edition", text, algorithm="sha256").hexdigest()[:16]
