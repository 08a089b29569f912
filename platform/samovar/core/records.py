"""Plain words for the records of people, tokens, channels and backups."""

from django.utils.translation import gettext_lazy as _

ACTIONS = {
    "backup.made": _("made a backup"),
    "backup.restored": _("restored a backup"),
    "channel.added": _("added a notification channel"),
    "channel.changed": _("changed a notification channel"),
    "channel.deleted": _("deleted a notification channel"),
    "channel.tested": _("sent a test message"),
    "member.removed": _("removed a member"),
    "member.role_set": _("set a member's role"),
    "signin.server_removed": _("switched off sign-in with Gitea"),
    "signin.server_set": _("set up sign-in with Gitea"),
    "tenant.added": _("added a tenant"),
    "token.created": _("created a token"),
    "token.revoked": _("revoked a token"),
    "token.rotated": _("replaced a token's secret"),
    "user.added": _("added a user"),
    "user.changed": _("changed a user"),
    "user.linked": _("linked a Gitea account"),
    "user.password_changed": _("changed their password"),
    "user.unlinked": _("unlinked a Gitea account"),
}
FIELDS = {
    "address": _("address"),
    "changed": _("changed settings"),
    "changes": _("changed settings"),
    "database": _("database was restored"),
    "host": _("host"),
    "is_active": _("switched on"),
    "is_superuser": _("Operator"),
    "madeAt": _("time of the backup"),
    "name": _("name"),
    "role": _("role"),
    "scopes": _("scopes"),
    "slug": _("name"),
    "tenant": _("tenant"),
    "url": _("address"),
    "user": _("user"),
}
