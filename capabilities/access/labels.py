"""What the scopes are called, on the token form and on the consent page."""

from django.utils.translation import gettext_lazy as _

from samovar.core import scopes

SCOPE_LABELS = {
    scopes.ALL_CAPABILITIES: _("See and call the tools that you may use"),
    scopes.MEMORY_READ: _("Search and read the sessions that you may see"),
    scopes.MEMORY_WRITE: _("Add sessions"),
    scopes.ADMIN: _("Manage this tenant"),
    scopes.OPERATOR: _("Manage the machine"),
}
