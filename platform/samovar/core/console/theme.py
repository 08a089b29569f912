"""django-unfold and the OAuth toolkit ship no Chinese. Naming their texts here puts them in our catalogue."""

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
    _(
        "Raw passwords are not stored, so there is no way to see this user’s password, but you can change the "
        'password using <a href="{}" class="text-primary-600 dark:text-primary-500">this form</a>.'
    ),
    _("Run"),
    _("Select action"),
    _("Select action to run"),
    _("Select all rows"),
    _("Select record"),
    _("Select value"),
    _("System"),
    _("True"),
    _("Type to search"),
    # The toolkit's
    _("Allowed URIs list, space separated"),
    _("Client ID Metadata Document"),
    _("Confidential"),
    _("Dynamic Client Registration"),
    _("How this application was registered (manual, DCR per RFC 7591, or CIMD)"),
    _("Manual"),
    _("Public"),
    _("application"),
    _("applications"),
    _("client ID"),
    _("client type"),
    _("redirect URIs"),
    _("registration source"),
]
