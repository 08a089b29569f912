"""django-unfold ships no translations. Naming the texts of it that the console shows puts them in our catalogue."""

from django.utils.translation import gettext_noop as _

TEXTS = [
    _("After you've created a user, you’ll be able to edit more user options."),
    _("Apply Filters"),
    _("Click to cancel"),
    _("Dark"),
    _("Expand row"),
    _("False"),
    _("Go back"),
    _("Light"),
    _("Run"),
    _("Select action"),
    _("Select action to run"),
    _("Select all rows"),
    _("Select record"),
    _("Select value"),
    _("System"),
    _("True"),
    _("Type to search"),
]
