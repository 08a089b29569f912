"""Who can get in, in every tenant. After a restore, the operator has to look this over."""

from django.utils import timezone

from samovar.core.identity import rights_of
from samovar.core.models import Membership, Token, User


def live_people() -> list[tuple[str, str, str]]:
    """The tenant, the name and the role of each. An operator is in every tenant."""
    operators = User.objects.filter(is_active=True, is_superuser=True).order_by("username")
    members = Membership.objects.filter(user__is_active=True).order_by("tenant__slug", "user__username")
    return [
        *(("(all)", user.username, "operator") for user in operators),
        *members.values_list("tenant__slug", "user__username", "role"),
    ]


def live_tokens() -> list[Token]:
    """With the consents to OAuth clients, and without the tokens of the bot's tasks."""
    tokens = Token.objects.filter(revoked_at=None, binding__isnull=True).exclude(expires_at__lte=timezone.now())
    return [
        token
        for token in tokens.select_related("tenant", "user").order_by("tenant__slug", "name")
        if token.user is None or rights_of(token.user, token.tenant_id)
    ]
